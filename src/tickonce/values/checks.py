"""Checks that refuse a bad value with its cause and the fix."""

import re
import reprlib
from collections.abc import Iterable, Sequence
from typing import TypeVar

from tickonce.errors import InvalidValue

Names = str | Iterable[str]
_Choice = TypeVar("_Choice", bound=str)

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f\ud800-\udfff]")
_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = 120


def shown(value: object) -> str:
    """A user's value for an error message, cut short if it is long."""
    return _brief.repr(value)


def check_text(value: object, what: str, max_bytes: int, *, allow_empty: bool = False) -> str:
    """Return a name or key that every store can hold, or refuse it."""
    if not isinstance(value, str):
        raise InvalidValue(f"{what} must be text, not {type(value).__name__} ({value!r:.60}). Pass str(value).")
    if not value and not allow_empty:
        raise InvalidValue(f"{what} is empty. Give it at least one character.")
    if _UNPRINTABLE.search(value, 0, max_bytes + 1):
        raise InvalidValue(f"{what} {value[:60]!r} has a control character. Use printable text.")
    if len(value) > max_bytes or len(value.encode()) > max_bytes:
        raise InvalidValue(f"{what} {value[:40]!r}... is longer than {max_bytes} bytes. Shorten it or use a hash.")
    return value


def check_choice(value: _Choice, what: str, choices: Sequence[str]) -> _Choice:
    if value not in choices:
        raise InvalidValue(
            f"{what}={shown(value)} is not one of {', '.join(map(repr, choices))}.{suggest(value, choices)}"
        )
    return value


def check_count(value: object, what: str, *, minimum: int = 1, maximum: int = 1_000_000_000) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or not minimum <= value <= maximum:
        raise InvalidValue(f"{what}={shown(value)} is not a whole number from {minimum} to {maximum:,}.")
    return value


def suggest(mistyped: object, choices: Sequence[str]) -> str:
    """Return " Did you mean ...?" for the closest choice, or nothing."""
    from difflib import get_close_matches

    closest = get_close_matches(str(mistyped)[:200], choices, n=1)
    return f" Did you mean {closest[0]!r}?" if closest else ""


def as_names(names: Names, what: str) -> tuple[str, ...]:
    """One name or several."""
    listed = tuple(names) if isinstance(names, Iterable) and not isinstance(names, str) else (names,)
    if not all(isinstance(name, str) for name in listed):
        raise InvalidValue(f"{what}={names!r:.100} is not a name or a list of names.")
    return listed
