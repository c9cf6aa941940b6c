"""The parts of a monitor file that give stored counts their meaning, and so must not change under them."""

from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec import Struct

from cohortwatch.errors import BadInput
from cohortwatch.instants import format_duration
from cohortwatch.monitor.spec import Monitor

# How events are spelled may change, and so may what is only assumed when reading the counts.
_FREE = {"format", "envelope", "each", "time_format", "thresholds", "missing", "final"}


class Definition(Struct, kw_only=True):
    """The first record of a monitor has its `settings`. Later ones add versions as they appear."""

    settings: dict[str, str] = {}
    thresholds: dict[str, float | None] = {}


def settings_of(monitor: Monitor) -> dict[str, str]:
    """Keys left at their default are left out, so that a release which adds a key changes nothing here."""
    settings: dict[str, Any] = {
        "shards": monitor.shards,
        "bucket": format_duration(monitor.bucket_us),
        "cohorts": [(name, _stated(dimension)) for name, dimension in monitor.cohorts.items()],
        "intersections": monitor.intersections,
        "classes": monitor.classes,
        "error_cap": monitor.error_cap,
        "numeric metrics": sorted(monitor.measures),
    }
    for side, section in (("predictions", monitor.predictions), ("labels", monitor.labels)):
        settings |= {f"{side}.{key}": value for key, value in _stated(section).items() if key not in _FREE}
    return {key: msgspec.json.encode(value, order="sorted").decode() for key, value in settings.items()}


def check_unchanged(monitor: Monitor, records: Iterable[Definition]) -> None:
    first, *later = records
    stored, wanted = first.settings, settings_of(monitor)
    changed = sorted(key for key in stored | wanted if stored.get(key) != wanted.get(key))
    changed += {
        f"the threshold of version {version}": None
        for record in later
        for version, threshold in record.thresholds.items()
        if threshold != monitor.predictions.threshold_of(version) and "predictions.threshold" not in changed
    }
    if changed:
        raise BadInput(
            f"monitor {monitor.name} has counts that were made with another {', '.join(changed[:5])}, and "
            f"they cannot be mixed. Undo the change, or give the file a new name, such as {monitor.name}-2: "
            "it then rebuilds from the topics beside the running monitor"
        )


def _stated(section: Struct) -> dict[str, Any]:
    defaults = {
        field.name: field.default if field.default_factory is msgspec.NODEFAULT else field.default_factory()
        for field in msgspec.structs.fields(section)
    }
    stated = {key: value for key, value in msgspec.structs.asdict(section).items() if value != defaults[key]}
    return {key: _stated(value) if isinstance(value, Struct) else value for key, value in stated.items()}
