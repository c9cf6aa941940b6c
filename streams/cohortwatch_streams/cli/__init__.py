"""The commands. Each module declares its arguments cheaply and imports the rest when it runs."""
