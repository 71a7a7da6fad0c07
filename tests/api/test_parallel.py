"""Calls that go to the store side by side."""

import threading
from contextvars import ContextVar

import pytest

from tickonce.values.threads import side_by_side


def test_parts_overlap_in_the_callers_context_and_answer_in_order():
    together, unit = threading.Barrier(3, timeout=30), ContextVar("unit")
    unit.set(10)

    def work(part):
        together.wait()
        return part * unit.get()

    assert side_by_side(work, range(9), 3) == list(range(0, 90, 10))


def test_an_error_is_raised_only_when_no_part_is_under_way():
    """A replay must not overtake what is left of its original."""
    began, raised, ended = threading.Event(), threading.Event(), []

    def work(part):
        if part == 0:
            assert began.wait(30)
            raise OSError
        began.set()
        raised.wait(0.1)  # long enough for the error to overtake it, if it could
        ended.append(part)

    with pytest.raises(OSError):
        side_by_side(work, range(2), 2)
    was_over = bool(ended)
    raised.set()
    assert was_over
