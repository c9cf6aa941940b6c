"""Settings and secrets from the environment. No message here ever quotes a value."""

import os
from pathlib import Path

from cohortwatch.errors import BadInput


def read_secret(name: str) -> str | None:
    """The variable `name`, or the content of the file that `name`_FILE points to. Empty means unset."""
    value, path = os.environ.get(name), os.environ.get(f"{name}_FILE")
    if value and path:
        raise BadInput(f"both {name} and {name}_FILE are set; keep one")
    if not path:
        return value or None
    try:
        secret = Path(path).read_text(encoding="utf-8-sig").rstrip("\r\n")
    except OSError as error:
        raise BadInput(f"the file that {name}_FILE names cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise BadInput(f"the file that {name}_FILE names is not UTF-8 text") from None
    if not secret:
        raise BadInput(f"the file that {name}_FILE names is empty")
    return secret


def require_secret(name: str) -> str:
    if secret := read_secret(name):
        return secret
    raise BadInput(f"set {name} or {name}_FILE")
