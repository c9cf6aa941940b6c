"""From the text of a monitor file, or a dict like it, to a checked `Monitor`."""

from collections.abc import Mapping
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.composer import MaxDepthExceededError
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from cohortwatch import limits
from cohortwatch.errors import BadInput
from cohortwatch.monitor.checks import check_monitor
from cohortwatch.monitor.shape import Fitter
from cohortwatch.monitor.spec import Monitor
from cohortwatch.monitor.threshold_checks import check_threshold_changes


def parse_monitor(document: str | bytes | Mapping[str, Any]) -> Monitor:
    tree = document if isinstance(document, Mapping) else _tree(document)
    monitor: Monitor = Fitter().fit(tree, Monitor)
    check_monitor(monitor)
    check_threshold_changes(monitor)
    return monitor


def _tree(text: str | bytes) -> Any:
    if len(text) > limits.MONITOR_BYTES:
        raise BadInput(f"a monitor file may be at most {limits.MONITOR_BYTES >> 20} MiB")
    yaml = YAML(typ="base", pure=True)
    yaml.max_depth = limits.NESTING
    try:
        return yaml.load(text)
    except MaxDepthExceededError:
        raise BadInput(f"nested more than {limits.NESTING} levels deep") from None
    except MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        cause = " ".join(filter(None, (error.context, error.problem)))
        raise BadInput(f"line {mark.line + 1}: not valid YAML: {' '.join(cause.split())[:200]}") from None
    except (YAMLError, TypeError, AssertionError) as error:
        raise BadInput(f"not YAML text in UTF-8: {str(error).splitlines()[0]}") from None
