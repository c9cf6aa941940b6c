"""The codec behind each `format` of the monitor file, with the size limit that all of them share."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from cohortwatch import limits
from cohortwatch.errors import BadInput
from cohortwatch_streams.codecs.codec import Codec, Decoded
from cohortwatch_streams.codecs.json import json_codec
from cohortwatch_streams.codecs.shape import Shape

if TYPE_CHECKING:
    from cohortwatch_streams.connections.registry import Registry

TOO_LARGE = f"is larger than {limits.EVENT_BYTES >> 20} MiB"


def open_codec(name: str, shape: Shape, registry: "Registry | None") -> Codec:
    if name == "json":
        return _limited(json_codec(shape))
    if registry is None:
        raise BadInput("`format: registry` needs the registry's address in COHORTWATCH_REGISTRY_URL")
    from cohortwatch_streams.codecs.framed import FramedCodec

    return _limited(FramedCodec(shape, registry))


def _limited(codec: Codec) -> Codec:
    def limited(payloads: Sequence[bytes]) -> Decoded:
        if max(map(len, payloads), default=0) <= limits.EVENT_BYTES:
            return codec(payloads)
        large = {at: TOO_LARGE for at, payload in enumerate(payloads) if len(payload) > limits.EVENT_BYTES}
        documents, faults = codec([b"" if at in large else payload for at, payload in enumerate(payloads)])
        return Decoded(documents, faults | large)

    return limited
