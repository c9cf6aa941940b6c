"""Learn, with a guarantee, whether a model is failing some group of people.

The modules of this package are the pure core: no I/O, and time is always an argument. The names below are
the public API. They are imported on first use, so that a command starts without what it does not need.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cohortwatch.confidence.box import StreamingBoundingBox
    from cohortwatch.errors import BadInput
    from cohortwatch_streams.api import Report, audit, backtest, explain, gate, label_corrections

__all__ = [
    "BadInput",
    "Report",
    "StreamingBoundingBox",
    "audit",
    "backtest",
    "explain",
    "gate",
    "label_corrections",
]

_CORE = {"BadInput": "errors", "StreamingBoundingBox": "confidence.box"}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = f"cohortwatch.{_CORE[name]}" if name in _CORE else "cohortwatch_streams.api"
    return getattr(import_module(module), name)


def __dir__() -> list[str]:
    return __all__
