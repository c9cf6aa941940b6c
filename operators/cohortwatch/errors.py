"""The two kinds of error that reach a user as one line rather than a traceback."""


class BadInput(ValueError):
    """A monitor file, data file or argument that cannot be used. The message names the cause."""


class Failure(RuntimeError):
    """Something outside went wrong, such as an unreachable broker. The message names the cause."""
