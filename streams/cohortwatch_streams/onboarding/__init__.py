"""The first five minutes: `init` drafts a monitor file from a sample, and `check` tries one out."""
