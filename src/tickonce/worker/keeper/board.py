"""The memory that a worker shares with its helper."""

from collections.abc import Iterable, Iterator
from math import inf
from mmap import mmap
from struct import Struct
from threading import get_native_id, local
from typing import Final, NamedTuple
from zlib import crc32

from tickonce.worker.claim import Claim

_CELL: Final = Struct("=dqIi??6x")
_TIME: Final = Struct("=d")
_OWNER: Final = Struct("=i?")
_OWNER_AT, _RECORDED_AT, _CELLS_AT = 20, 25, 16
PULSE, CUTOFF = 0, 1

KILLED: Final = -1.0
"""In place of `renewed_until`: the helper has killed the run's processes, since its lease was about to end."""


class Cell(NamedTuple):
    """A run that has started. It stays until another run gets its place."""

    renewed_until: float
    """The monotonic time until which the helper has renewed its lease."""
    token: int
    record: int
    """The `fingerprint` of its record."""
    owner: int
    """Its thread's id, or its process group's with a minus, or 0 once its handler has ended."""
    has_succeeded: bool
    is_recorded: bool
    """The helper has stored that success."""


def fingerprint(job: str, record_key: str) -> int:
    return crc32(f"{job}\t{record_key}".encode())


def size_for(cells: int) -> int:
    return _CELLS_AT + cells * _CELL.size


class _ThisThread(local):
    def __init__(self) -> None:
        self.id = get_native_id()  # asking the system would cost each run a call


class Board:
    """The table's lock is held around `add` and `remove`."""

    def __init__(self, memory: mmap | bytearray) -> None:
        self._memory = memory
        self.times = memoryview(memory)[:_CELLS_AT].cast("d")
        """`PULSE` is when the worker last showed that its threads run. The helper may hand back whatever the worker
        asked for before `CUTOFF` and has not started. Both are monotonic, since the store's clock can be set back."""
        self._thread = _ThisThread()
        self._free: list[int] = []
        self._unused = _CELLS_AT
        self.never_lapses = False
        """Set where no other process can take a lease over, so that only a renewal's answer ends one."""

    def add(self, claim: Claim) -> None:
        if self._free:
            claim.cell = self._free.pop()
        else:
            claim.cell, self._unused = self._unused, self._unused + _CELL.size
        draft = claim.draft
        record = fingerprint(draft.job, draft.record_key)
        _CELL.pack_into(self._memory, claim.cell, 0, draft.token, record, self._thread.id, False, False)

    def runs_in(self, claim: Claim, group: int) -> None:
        if (cell := claim.cell) >= 0:
            _OWNER.pack_into(self._memory, cell + _OWNER_AT, -group, False)

    def ended(self, claim: Claim) -> None:
        if (cell := claim.cell) >= 0 and (result := claim.result):
            has_succeeded = result.status == "succeeded" and claim.outcome is None and claim.completion is None
            _OWNER.pack_into(self._memory, cell + _OWNER_AT, 0, has_succeeded)

    def remove(self, claims: Iterable[Claim]) -> None:
        for claim in claims:
            if (cell := claim.cell) >= 0:
                if not claim.started_at or claim.group:  # or the helper would take it for a start, or kill its group
                    _CELL.pack_into(self._memory, cell, 0, 0, 0, 0, False, False)
                claim.cell = -1
                self._free.append(cell)

    def renewed_until(self, claim: Claim) -> float:
        if self.never_lapses:
            return inf
        return _TIME.unpack_from(self._memory, claim.cell)[0] if claim.cell >= 0 else 0.0

    def was_killed(self, claim: Claim) -> bool:
        return self.renewed_until(claim) == KILLED

    def set_renewed_until(self, place: int, until: float) -> None:
        _TIME.pack_into(self._memory, place, until)

    def is_recorded(self, claim: Claim) -> bool:
        return claim.cell >= 0 and bool(self._memory[claim.cell + _RECORDED_AT])

    def set_recorded(self, place: int) -> None:
        self._memory[place + _RECORDED_AT] = True

    def cells(self) -> Iterator[tuple[int, Cell]]:
        """Yield each cell that has been used, with its place."""
        for index, cell in enumerate(map(Cell._make, _CELL.iter_unpack(self._memory[_CELLS_AT:]))):
            if cell.token:
                yield size_for(index), cell
