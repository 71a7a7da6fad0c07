"""Keeping right-to-left words from reordering the text around them, such as the date after the key in a run id."""

import re
from typing import Final

from markupsafe import Markup

_RIGHT_TO_LEFT: Final = (
    "\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\U00010800-\U00010fff\U0001e800-\U0001efff"
    "\u200f\u202a-\u202e\u2066-\u2068"  # marks and overrides
)
_STRETCH: Final = re.compile(f"([{_RIGHT_TO_LEFT}](?:[^A-Za-z@/'\"]{{0,20}}[{_RIGHT_TO_LEFT}])*)")


def isolated(text: object) -> Markup:
    """Return text as HTML, with each right-to-left stretch in a `<bdi>`."""
    parts = enumerate(_STRETCH.split(str(text)))
    return Markup().join(Markup("<bdi>{}</bdi>").format(part) if place % 2 else part for place, part in parts)


def isolated_text(text: str) -> str:
    """The same where there can be no markup, as in a title."""
    return _STRETCH.sub("\u2068\\1\u2069", text)
