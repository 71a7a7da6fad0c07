"""The files in which the demo's handlers note what they do. The tally comes from them, and not from the store."""

import os
from collections import defaultdict
from pathlib import Path
from time import time
from typing import Final, Literal

from msgspec import Struct, json

JOB: Final = "demo"
PERIOD: Final = 0.5
LEASE: Final = 2

Step = Literal["started", "lingering", "killed", "cancelled", "finished"]


class Note(Struct, frozen=True):
    tick: int
    worker: str
    step: Step
    at: float


class Tick(list[Note]):
    """All that was noted about one tick."""

    def by(self, step: Step) -> list[Note]:
        return [note for note in self if note.step == step]

    @property
    def is_doubled(self) -> bool:
        """Only a run that was killed, or that gave way, may be followed by another."""
        unbroken = len(self.by("started")) - len(self.by("killed")) - len(self.by("cancelled"))
        return max(unbroken, len(self.by("finished"))) > 1


class Diary:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._positions: dict[Path, int] = defaultdict(int)
        self.ticks: dict[int, Tick] = defaultdict(Tick)
        self.reached = 0
        """The highest tick that has finished. They are numbered from 1."""
        self.deaths: dict[str, int] = {}
        """The tick during which each killed worker died."""

    def write(self, tick: int, worker: str, step: Step) -> None:
        # Each process has its own file, since on Windows two that append at once can overwrite each other.
        with (self._folder / f"{os.getpid()}.jsonl").open("ab", buffering=0) as file:
            file.write(json.encode(Note(tick, worker, step, time())) + b"\n")

    def catch_up(self) -> list[Note]:
        """Take in the notes written since the last call, and return them."""
        notes: list[Note] = []
        for path in self._folder.glob("*.jsonl"):
            with path.open("rb") as file:
                file.seek(self._positions[path])
                lines = [line for line in file if line.endswith(b"\n")]
            self._positions[path] += sum(map(len, lines))
            notes += (json.decode(line, type=Note) for line in lines)
        notes.sort(key=lambda note: note.at)
        for note in notes:
            self.ticks[note.tick].append(note)
            if note.step == "finished":
                self.reached = max(self.reached, note.tick)
            elif note.step == "killed":
                self.deaths[note.worker] = note.tick
        return notes
