"""When two spellings are one word, and what the words for a class mean."""

import re
import unicodedata
from collections.abc import Iterable

YES = frozenset({"1", "true", "t", "yes", "y"})
NO = frozenset({"0", "false", "f", "no", "n"})
STANDARD = {**dict.fromkeys(YES, 1), **dict.fromkeys(NO, 0)}

# How exports spell a missing value. A word that the monitor declares is never missing.
# "None" is left out, since as a label it may as well mean "no finding".
MISSING_AS_WRITTEN = ("", "null", "NULL", "nan", "NaN", "NA", "N/A", "#N/A", "<NA>", "\\N")
MISSING = frozenset({*map(str.lower, MISSING_AS_WRITTEN), "+nan", "-nan", "-nan(ind)"})

_PADDING = " \t\r\n\0\u200b\ufeff"
_WHOLE = re.compile(r"(-?(?:0|[1-9][0-9]*))(?:\.0+|,00?|(?:\.0+)?e\+0+)")


def fold(text: str) -> str:
    """The form in which words are compared.

    >>> fold(" NORTH"), fold("17.0"), fold("1.0E+00"), fold("007"), fold("1.10")
    ('north', '17', '1', '007', '1.10')
    """
    if not text.isascii():
        text = unicodedata.normalize("NFKC", unicodedata.normalize("NFKD", text).casefold())
    text = text.strip(_PADDING).removesuffix(".").lower()
    whole = text.endswith("0") and _WHOLE.fullmatch(text)
    return whole[1] if whole else text


def natural_order(name: str) -> list[int | str]:
    """A key that sorts v2 before v10."""
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]


def listed(words: str | list[str] | None) -> list[str]:
    return [words] if isinstance(words, str) else words or []


def positions(words: Iterable[str]) -> dict[str, int]:
    return {fold(word): position for position, word in enumerate(words)}


def binary_words(positive: list[str], negative: list[str]) -> dict[str, int]:
    """The class of each word. Naming one spelling of yes or no names the others too.

    >>> words = binary_words(["0"], ["1"])
    >>> words["false"], words["1"]
    (1, 0)
    """
    named = {**dict.fromkeys(map(fold, positive), 1), **dict.fromkeys(map(fold, negative), 0)}
    if not named:
        return STANDARD
    implied: dict[str, int] = {}
    for spellings in (YES, NO):
        meanings = {named[word] for word in spellings & named.keys()}
        if len(meanings) == 1:
            implied |= dict.fromkeys(spellings, meanings.pop())
    return implied | named
