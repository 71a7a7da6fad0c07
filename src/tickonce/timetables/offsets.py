"""Cuts real time into stretches in which a zone's wall clock runs evenly. Daylight saving is handled here alone."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Reversible
from datetime import datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from typing import NamedTuple, TypeVar

from tickonce.values.times import DAY, SECOND, from_ms

_T = TypeVar("_T")
_BLOCK = 64 * DAY
_LONGEST_FOLD = DAY
_WALL_EPOCH = datetime(1970, 1, 1)
_MILLISECOND = timedelta(milliseconds=1)


class Stretch(NamedTuple):
    """Real time from `start` up to `end`, in which the wall clock reads real time plus `offset`."""

    start: int
    end: int
    offset: int
    skipped: int = 0  # only in the one millisecond that ends a gap: how much wall time the clock jumped over


def in_order(items: Reversible[_T], backwards: bool) -> Iterable[_T]:
    """The items from the first or from the last."""
    return reversed(items) if backwards else items


def stretches(
    zone: tzinfo, start: int, end: int, backwards: bool, *, each_time_once: bool = False
) -> Iterator[Stretch]:
    """The stretches from `start` up to `end`.

    With `each_time_once`, every wall time falls in exactly one stretch: the second pass of a fold is left out, and
    the times in a gap belong to the millisecond that ends it.
    """
    if isinstance(zone, timezone):
        yield Stretch(start, end, _offset(zone, 0))
        return
    for index in in_order(range(start // _BLOCK, (end - 1) // _BLOCK + 1), backwards):
        for stretch in in_order(_block(zone, index, each_time_once), backwards):
            low, high = max(stretch.start, start, index * _BLOCK), min(stretch.end, end)
            if low < high:
                yield Stretch(low, high, stretch.offset, stretch.skipped)


def wall_time(zone: tzinfo, ms: int) -> int:
    """What the clock shows at an instant, in milliseconds since it showed 1970."""
    return ms + _offset(zone, ms)


def local_day(zone: tzinfo, ms: int) -> int:
    """The date that the clock shows at an instant, in days since 1970."""
    return wall_time(zone, ms) // DAY


def reached(zone: tzinfo, wall: int) -> int:
    """The first instant at which the clock shows a wall time, or has jumped over it."""
    offset = (zone.utcoffset(_WALL_EPOCH + _MILLISECOND * wall) or timedelta()) // _MILLISECOND
    ms = wall - offset
    return ms if _offset(zone, ms) == offset else _change_before(zone, ms - ms % SECOND, offset)


@lru_cache(maxsize=16_384)
def _block(zone: tzinfo, index: int, each_time_once: bool) -> tuple[Stretch, ...]:
    """The stretches of one block, from early enough to see a fold that reaches into it."""
    start, end = index * _BLOCK - _LONGEST_FOLD - DAY, (index + 1) * _BLOCK
    offset = _offset(zone, start)
    found = []
    # zoneinfo does not list its changes, but no zone changes twice in a day, so a daily look finds them all.
    for probe in range(start + DAY, end + 1, DAY):
        if jump := _offset(zone, probe) - offset:
            change = _change_before(zone, probe, offset)
            found.append(Stretch(start, change, offset))
            start, offset = change, offset + jump
            if each_time_once and jump > 0:
                found.append(Stretch(change, change + 1, offset, skipped=jump))
                start += 1
            elif each_time_once:
                start -= jump
    found.append(Stretch(start, end, offset))
    return tuple(stretch for stretch in found if stretch.start < end)


def _change_before(zone: tzinfo, probe: int, old_offset: int) -> int:
    seconds = range(probe - DAY, probe + 1, SECOND)
    return seconds[bisect_left(seconds, True, key=lambda ms: _offset(zone, ms) != old_offset)]


def _offset(zone: tzinfo, ms: int) -> int:
    return (from_ms(ms, zone).utcoffset() or timedelta()) // _MILLISECOND
