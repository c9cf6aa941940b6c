"""Lines and values as they are written in a monitor file."""

import json
import re
from typing import Any, NamedTuple

from cohortwatch_streams.render.table import printable

_BARE = re.compile(r"[\w$][\w$./-]*(?: [\w./-]+)*")


class Entry(NamedTuple):
    """One line of a monitor file."""

    value: Any
    comment: str = ""
    active: bool = True


Section = dict[str, Entry]


def lines_of(section: Section, indent: str) -> str:
    lines = []
    for key, (value, comment, active) in section.items():
        line = f"{indent}{'' if active else '# '}{flow(key)}: {flow(value)}"
        lines.append(f"{line}  # {printable(comment)}" if comment else line)
    return "\n".join(lines)


def flow(value: Any) -> str:
    """YAML on one line. A monitor file's scalars are all read as text, so only punctuation needs quotes."""
    if isinstance(value, dict):
        return f"{{{', '.join(f'{flow(key)}: {flow(inner)}' for key, inner in value.items())}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(flow, value))}]"
    if not isinstance(value, str):
        return f"{value:.15g}"
    bare = _BARE.fullmatch(value) and value.lower() != "null"
    return value if bare else printable(json.dumps(value, ensure_ascii=False))
