"""From the text of a monitor file, or a dict like it, to a checked `Monitor`."""

from collections.abc import Mapping
from typing import Any

import msgspec
from ruamel.yaml import YAML, YAMLError

from cohortwatch.errors import BadInput
from cohortwatch.monitor.spec import Monitor


def parse_monitor(document: str | bytes | Mapping[str, Any]) -> Monitor:
    try:
        tree = document if isinstance(document, Mapping) else YAML(typ="base").load(document)
        return msgspec.convert(_as_typed(tree), Monitor, strict=False)
    except (YAMLError, msgspec.ValidationError) as error:
        raise BadInput(str(error)) from None


def _as_typed(tree: Any) -> Any:
    """Scalars as text, the way they come from a file."""
    if isinstance(tree, Mapping):
        return {_as_typed(key): _as_typed(value) for key, value in tree.items() if value is not None}
    if isinstance(tree, list | tuple):
        return [_as_typed(item) for item in tree]
    return str(tree).lower() if isinstance(tree, bool) else str(tree)
