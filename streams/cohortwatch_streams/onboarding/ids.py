"""Which fields of two inputs name the same case."""

from collections.abc import Sequence

from cohortwatch.errors import BadInput
from cohortwatch.mapping.batch import Batch
from cohortwatch.mapping.ids import spelled_ids
from cohortwatch.monitor.words import fold
from cohortwatch_streams.onboarding.fields import Fields, Profile
from cohortwatch_streams.onboarding.repeats import FEW

_CANDIDATES = 8


def id_merit(one: Profile) -> float:
    unique = len(one.counts) / one.filled
    varied = unique >= 0.1 if one.hint("id") else unique >= 0.5 and not one.is_time
    return bool(varied and not one.fractional) * (0.01 + one.hint("id")) * unique


def shared_id(
    decided: Fields, other: Fields, own: Sequence[str], theirs: Sequence[str], option: str
) -> tuple[list[str], list[str]]:
    """The id's fields in each input. `own` and `theirs` are what is known of them, as from `option`."""
    if not theirs and all(other.has(path) for path in own):
        theirs = own
    if not own and len(theirs) > 1:
        own = theirs
    if max(len(own), len(theirs)) > 1:
        if len(own) != len(theirs):
            raise BadInput(
                f"{other.feed.name} names the id's {len(own)} fields otherwise; give each with {option}"
            )
        return [decided.named(path).path for path in own], [other.named(path).path for path in theirs]
    left = list(map(decided.named, own)) or decided.ranked(id_merit)[:_CANDIDATES]
    right = list(map(other.named, theirs)) or other.ranked(id_merit)[:_CANDIDATES]
    if not (left and right):
        raise BadInput(f"no field looks like an id on both sides; name them with --id and {option}")
    one, match = max(((one, match) for one in left for match in right), key=_fit)
    more = [] if own else _completion(decided, other, one.path, match.path)
    return [one.path, *more], [match.path, *more]


def _fit(pair: tuple[Profile, Profile]) -> float:
    one, other = pair
    shared = len(one.spellings.keys() & other.spellings.keys()) / len(other.spellings)
    # Two tables' own serial numbers overlap too, so `case_id` on both sides beats a bare `id`.
    named_alike = one.path == other.path and fold(one.path) not in ("id", "$key")
    unwrapped = sum(not side.path.startswith("$") for side in pair)
    return (shared + 0.02) * (0.2 + id_merit(one) + id_merit(other)) * (1 + named_alike + 0.1 * unwrapped)


def _completion(decided: Fields, labelled: Fields, own: str, theirs: str) -> list[str]:
    """Where an id recurs on both sides, as a customer does, a field of both that tells its cases apart."""
    decisions, labels = _ids(decided, [own]), _ids(labelled, [theirs])
    if _is_unique(decisions) or _is_unique(labels):
        return []
    for one in labelled.free():
        if decided.has(one.path) and one.path not in (own, theirs) and not one.path.startswith("$"):
            labels = _ids(labelled, [theirs, one.path])
            met = {*labels} & {*_ids(decided, [own, one.path])}
            if one.complete and _is_unique(labels) and 2 * len(met) > len(labels):
                return [one.path]
    return []


def _ids(fields: Fields, paths: list[str]) -> list[str]:
    ids: list[str] = spelled_ids(Batch(fields.columns, len(fields.columns[paths[0]])), paths).to_pylist()
    return ids


def _is_unique(ids: list[str]) -> bool:
    return len(set(ids)) >= (1 - FEW) * len(ids)
