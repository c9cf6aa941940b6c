"""Outgoing events, as CloudEvents in structured JSON. Consumers drop repeats by `source` and `id`."""

from datetime import datetime

import msgspec
from xxhash import xxh3_128_hexdigest

from cohortwatch.join.corrections import Correction


def cloud_event(
    monitor: str, kind: str, identity: str, subject: str, time: datetime | None, data: object
) -> bytes:
    event = {
        "specversion": "1.0",
        "type": f"cohortwatch.{kind}.v1",
        "source": f"/cohortwatch/monitors/{monitor}",
        "id": xxh3_128_hexdigest(f"{kind}/{identity}".encode()),
        "subject": subject,
        **({"time": time} if time else {}),
        "datacontenttype": "application/json",
        "data": data,
    }
    return msgspec.json.encode(event)


def correction_event(monitor: str, correction: Correction) -> bytes:
    identity = msgspec.json.encode(correction).decode()
    return cloud_event(
        monitor, "label.corrected", identity, correction.case, correction.corrected_at, correction
    )
