"""The memory that a worker shares with its helper processes."""

from collections.abc import Iterator
from functools import lru_cache
from math import inf
from mmap import mmap
from struct import Struct
from threading import current_thread
from typing import Final, NamedTuple
from zlib import crc32

from tickonce.worker.claim import Claim

_CELL: Final = Struct("=dqqIiIB3x")
_TIME: Final = Struct("=d")
_OWNER: Final = Struct("=i")
_OWNER_AT, _STATE_AT, _CELLS_AT = 28, 36, 16
_PULSE, _RECALL = 0, 1

RUNNING, ENDED, SUCCEEDED, RUNAWAY = 1, 2, 3, 4


class Cell(NamedTuple):
    """A run that has started. It stays until another run gets its place."""

    covered_until: float
    """The monotonic time until which the stand-in has secured its lease. Only this is written by the stand-in."""
    token: int
    started_at: int
    record: int
    owner: int
    """Its thread's id, or its process group's with a minus."""
    job: int
    state: int


def fingerprint(job: str, record_key: str) -> int:
    return crc32(f"{job}\t{record_key}".encode())


@lru_cache(maxsize=4096)
def _of_job(job: str) -> int:
    return fingerprint(job, "")


def size_for(cells: int) -> int:
    return _CELLS_AT + cells * _CELL.size


class Board:
    """The table's lock is held around `started` and `done`."""

    def __init__(self, memory: mmap | bytearray) -> None:
        self._memory = memory
        self._times = memoryview(memory)[:_CELLS_AT].cast("d")
        self._free: list[int] = []
        self._unused = _CELLS_AT
        self.is_always_covered = False
        """Set where no other process can take a lease over, so that only a renewal's answer ends one."""

    @property
    def pulse(self) -> float:
        """The monotonic time at which the worker last showed that its threads run."""
        return self._times[_PULSE]

    @pulse.setter
    def pulse(self, time: float) -> None:
        self._times[_PULSE] = time

    @property
    def recalled_before(self) -> float:
        """What was claimed before this time of the store's, and has not started, is the stand-in's to hand back."""
        return self._times[_RECALL]

    @recalled_before.setter
    def recalled_before(self, time: float) -> None:
        self._times[_RECALL] = time

    def started(self, claim: Claim, at: int) -> None:
        if self._free:
            claim.cell = self._free.pop()
        else:
            claim.cell, self._unused = self._unused, self._unused + _CELL.size
        draft, thread = claim.draft, current_thread().native_id or 0
        record = crc32(draft.record_key.encode(), job := _of_job(draft.job))  # its `fingerprint`
        _CELL.pack_into(self._memory, claim.cell, 0, draft.token, at, record, thread, job, RUNNING)

    def runs_in(self, claim: Claim, group: int) -> None:
        if (cell := claim.cell) >= 0:
            _OWNER.pack_into(self._memory, cell + _OWNER_AT, -group)

    def ended(self, claim: Claim) -> None:
        result = claim.result
        is_plain = result and result.status == "succeeded" and claim.outcome is None and claim.completion is None
        if (cell := claim.cell) >= 0:
            self._memory[cell + _STATE_AT] = SUCCEEDED if is_plain else ENDED

    def runs_away(self, claim: Claim) -> None:
        """Its tick goes on without it. It keeps its cell until its handler ends, since that may yet take the GIL."""
        if (cell := claim.cell) >= 0:
            self._memory[cell + _STATE_AT] = RUNAWAY

    def done(self, claim: Claim) -> None:
        if (cell := claim.cell) >= 0:
            claim.cell = -1
            if not claim.started_at:
                self._memory[cell + _STATE_AT] = 0
            self._free.append(cell)

    def covered_until(self, claim: Claim) -> float:
        if self.is_always_covered:
            return inf
        return _TIME.unpack_from(self._memory, claim.cell)[0] if claim.cell >= 0 else 0.0

    def cells(self) -> Iterator[tuple[int, Cell]]:
        """Yield each cell that has been used, with its place."""
        for index, fields in enumerate(_CELL.iter_unpack(self._memory[_CELLS_AT:])):
            if fields[-1]:
                yield size_for(index), Cell(*fields)

    def cover(self, place: int, until: float) -> None:
        _TIME.pack_into(self._memory, place, until)
