"""State in a compacted log that stays whole through crashes, compaction and a second writer.

State is a *commit*, which names the *parts* that belong to it. No key is ever written twice.

- Parts are written before their commit, so every prefix of the log ends in a whole state.
- Commits are numbered. Of two with one number, the first in the log wins. A writer whose commit does not land
  at the offset it expected may have lost, and must read the log again. That fences a zombie.
- A key is deleted only after a winning commit has left it out. No later winner can name it, so the deletion
  is safe from anyone, however late.
"""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec import Struct

from cohortwatch.schema import records

Record = tuple[bytes, bytes | None]

_COMMIT, _PART = b"commit/", b"part/"


class Commit(Struct, array_like=True):
    number: int
    head: bytes
    parts: list[bytes]


class Entry(NamedTuple):
    preamble: list[Record]
    commit: Record

    def writes(self, end: int) -> Iterator[tuple[list[Record], int]]:
        """What to store, one list after the other, in a log that this writer last saw end at `end`.

        With each list comes where the log must end after it. If it does not, the writer stops: it is fenced.
        """
        for batch in filter(None, (self.preamble, [self.commit])):
            end += len(batch)
            yield batch, end


class Journal:
    def __init__(self, writer: str, log: dict[bytes, bytes]) -> None:
        """`log` holds the records that are not deleted, in order. `writer` is never used twice."""
        commits: dict[bytes, Commit] = {
            key: records.unpack(value, Commit) for key, value in log.items() if key.startswith(_COMMIT)
        }
        self._writer = writer.encode()
        self._key = max(commits, key=lambda key: commits[key].number, default=None)
        self.commit = commits[self._key] if self._key else Commit(0, b"", [])
        if not log.keys() >= set(self.commit.parts):
            raise records.Unreadable(
                "a state topic has lost records; it must be compacted, never deleted by age"
            )
        self._leftovers = sorted(log.keys() - {self._key, *self.commit.parts})
        self._deletable: list[bytes] = []

    def entry(self, head: bytes, kept: int = 0, added: list[bytes] | None = None) -> Entry:
        """The next state: the first `kept` parts of this one, then those added. Assumes that the last won."""
        before, number = self.commit, self.commit.number + 1
        stamp = b"%d/%s" % (number, self._writer)
        parts = {b"%s%s/%d" % (_PART, stamp, index): part for index, part in enumerate(added or [])}
        preamble: list[Record] = [*((key, None) for key in self._deletable), *parts.items()]
        self._deletable = [*self._leftovers, *before.parts[kept:], *([self._key] if self._key else [])]
        self._leftovers = []
        self._key, self.commit = _COMMIT + stamp, Commit(number, head, [*before.parts[:kept], *parts])
        return Entry(preamble, (self._key, records.pack(self.commit)))
