"""Where a timetable starts and ends."""

from __future__ import annotations

from datetime import date, datetime, tzinfo

from msgspec import Struct

from tickonce.errors import InvalidValue
from tickonce.timetables.days import checked_day, day_of
from tickonce.timetables.offsets import reached
from tickonce.timetables.words import counted, format_moment, is_whole
from tickonce.values.checks import shown
from tickonce.values.times import DAY, from_ms, iso, to_ms_rounded_down

Edge = date | int
"""A whole local day, or an instant in milliseconds since 1970."""

MOST_TIMES = 1_000_000


class Bounds(Struct, frozen=True, gc=False):
    """What `starting`, `until` and `times` have set."""

    starting: Edge | None = None
    until: Edge | None = None
    times: int | None = None

    def first(self, zone: tzinfo) -> int | None:
        """The first instant within them."""
        return reached(zone, day_of(self.starting) * DAY) if isinstance(self.starting, date) else self.starting

    def stop(self, zone: tzinfo) -> int | None:
        """The first instant after them, whatever `times` is."""
        if isinstance(self.until, date):
            return reached(zone, (day_of(self.until) + 1) * DAY)
        return None if self.until is None else self.until + 1

    @property
    def spec(self) -> str:
        """Their part of the stored text."""
        text = "" if self.starting is None else f";starting={_format(self.starting)}"
        if self.until is not None:
            text += f";until={_format(self.until)}"
        return text if self.times is None else f"{text};times={self.times}"

    def source(self, middle: str) -> str:
        """The Python calls, around those of the filters: an interval needs its start to tell whether they pass."""
        text = middle if self.starting is None else f".starting({as_given(self.starting)!r}){middle}"
        if self.until is not None:
            text += f".until({as_given(self.until)!r})"
        return text if self.times is None else f"{text}.times({self.times})"

    def describe(self, zone: tzinfo) -> str:
        """In words, to follow the rule's own."""
        edges = ((word, edge) for word, edge in (("starting", self.starting), ("ending", self.until)))
        text = "".join(f", {word} {format_moment(as_given(edge, zone))}" for word, edge in edges if edge is not None)
        return text if self.times is None else f"{text}, {counted(self.times, 'time')} in all"


NO_BOUNDS = Bounds()


def read_edge(when: date | datetime, what: str) -> Edge:
    """A date or an aware datetime that a user gave."""
    if isinstance(when, datetime):
        # Rounded up, an end at 23:59:59.999999 would take in midnight. A start is rounded alike, so that an end which
        # lies a whole number of periods after it stays on the grid.
        return to_ms_rounded_down(when, what)
    if not isinstance(when, date):
        raise InvalidValue(f"{what}: {shown(when)} is not a date or a datetime. Give one such as date(2027, 3, 1).")
    checked_day(when, what)
    return when


def read_times(n: int) -> int:
    """A number of ticks that a user gave."""
    if not is_whole(n, 1, MOST_TIMES):
        raise InvalidValue(f"times: {shown(n)} is not a number of ticks. Give 1 to {MOST_TIMES:,}, or use until().")
    return n


def as_given(edge: Edge, zone: tzinfo | None = None) -> date | datetime:
    """An edge as `starting` and `until` take it."""
    return edge if isinstance(edge, date) else from_ms(edge, zone) if zone else from_ms(edge)


def _format(edge: Edge) -> str:
    return edge.isoformat() if isinstance(edge, date) else iso(edge)
