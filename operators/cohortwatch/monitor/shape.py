"""Fitting a document to the sections of a monitor file, with errors that name the key's path."""

import math
from collections.abc import Iterable, Mapping
from datetime import timedelta
from difflib import get_close_matches
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import msgspec
import numpy as np

from cohortwatch import limits
from cohortwatch.errors import BadInput
from cohortwatch.instants import format_duration
from cohortwatch.monitor.inputs import Section

_UNSET = (None, "", "~", "null")
_LISTS = (list, tuple, np.ndarray)
_SHAPES: dict[type, str] = {dict: "keys with values", list: "a list", str: "a single value"}


def nearest(word: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown word.

    >>> nearest("treshold", ["score", "threshold"])
    "did you mean 'threshold'?"
    """
    by_case = {name.casefold(): name for name in known}
    if close := get_close_matches(word.casefold(), by_case, n=3, cutoff=0.6):
        return f"did you mean {' or '.join(repr(by_case[name]) for name in close)}?"
    listed = [repr(name[:60]) for name in by_case.values()]
    return (
        f"found only {', '.join(listed[:20])}{', ...' * (len(listed) > 20)}" if listed else "there are none"
    )


def duration_text(duration: str | timedelta | np.timedelta64) -> str:
    """
    >>> duration_text(timedelta(days=30))
    '30d'
    """
    if isinstance(duration, str):
        return duration
    return format_duration(int(np.timedelta64(duration, "us").astype(np.int64)))


def problem(path: str, cause: str) -> BadInput:
    shown = path if path.isprintable() else repr(path)
    return BadInput(f"{shown or 'the monitor file'}: {cause}")


class Fitter:
    """Scalars are read as text first, so that version 1.10, code 007 and country NO stay what they are."""

    def __init__(self) -> None:
        self._budget = limits.MONITOR_VALUES  # YAML aliases let a small file stand for a huge one

    def fit(self, value: Any, kind: Any, path: str = "") -> Any:
        self._budget -= 1
        if self._budget < 0:
            raise problem(path, f"the file holds more than {limits.MONITOR_VALUES:,} values")
        shape = dict if isinstance(value, Mapping) else list if isinstance(value, _LISTS) else str
        options = {_shape_of(option): option for option in _options(kind)}
        if shape not in options:
            raise problem(path, f"expected {' or '.join(map(_SHAPES.__getitem__, options))}")
        kind = options[shape]
        if shape is str:
            return _scalar(_text(value), kind, path)
        if shape is list:
            items = [self.fit(v, get_args(_bare(kind))[0], f"{path}[{i}]") for i, v in enumerate(value)]
            return _converted(items, kind, path)
        if get_origin(kind) is dict:
            return {_text(k): self.fit(v, get_args(kind)[1], f"{path}.{k}") for k, v in value.items()}
        return self._section(value, kind, path)

    def _section(self, value: Mapping[Any, Any], kind: type[Section], path: str) -> Section:
        fields = {field.encode_name: field for field in msgspec.structs.fields(kind)}
        prefix = path and f"{path}."
        for key in value:
            if key not in fields:
                raise problem(f"{prefix}{key}", f"unknown key; {nearest(str(key), fields)}")
        given = {
            key: item for key, item in value.items() if not (isinstance(item, str | None) and item in _UNSET)
        }
        for key, field in fields.items():
            if field.required and key not in given:
                raise problem(prefix + key, "is required")
        fitted = {key: self.fit(item, fields[key].type, prefix + key) for key, item in given.items()}
        return kind(**{fields[key].name: item for key, item in fitted.items()})


def _options(kind: Any) -> list[Any]:
    options = get_args(kind) if get_origin(kind) in (Union, UnionType) else [kind]
    return [option for option in options if option is not NoneType]


def _bare(kind: Any) -> Any:
    return get_args(kind)[0] if get_origin(kind) is Annotated else kind


def _shape_of(kind: Any) -> type:
    origin = get_origin(_bare(kind)) or _bare(kind)
    if origin in (list, tuple):
        return list
    return dict if isinstance(origin, type) and issubclass(origin, dict | Section) else str


def _text(value: Any) -> str:
    if isinstance(value, timedelta | np.timedelta64):
        return duration_text(value)
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def _scalar(text: str, kind: Any, path: str) -> Any:
    if get_origin(kind) is Literal and text not in get_args(kind):
        raise problem(path, f"{text!r} is not one of {', '.join(map(repr, get_args(kind)))}")
    if kind is bool and text.lower() not in ("true", "false"):
        raise problem(path, f"{text!r} is neither true nor false")
    if _bare(kind) not in (int, float):
        return _converted(text, kind, path)
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise problem(path, f"{text!r} is not a number; write it like 0.05 or 30")
    return _converted(number, kind, path)


def _converted(value: Any, kind: Any, path: str) -> Any:
    try:
        return msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError as error:
        cause = str(error).replace("Expected", "expected")
        for word, plain in {
            "float": "a number",
            "int": "a whole number",
            "str": "text",
            "array": "a list",
        }.items():
            cause = cause.replace(f"`{word}`", plain)
        raise problem(path, cause) from None
