"""What the demo shows: a lane for each worker and a line for each tick."""

from collections import Counter
from datetime import datetime, timedelta
from time import time
from typing import Final, Self

from rich.live import Live
from rich.text import Text

from tickonce.cli.demo.crew import NAMES
from tickonce.cli.demo.diary import LEASE, PERIOD, Diary, Step, Tick
from tickonce.cli.output import aligned, console, plain, say
from tickonce.wording import counted

_COLOURS: Final = dict(zip(NAMES, ("cyan", "magenta", "green"), strict=True))
_WIDTHS: Final = (4, 10, 11, 11, 11, 22)
_SPINNER: Final = "◐◓◑◒"
_MOST_PENDING: Final = 10


def introduce(store: str) -> None:
    say()
    say(plain("tickonce demo", "bold"), plain(f"  on {store}", "dim"))
    say(f"Three processes share one job, due every {PERIOD} s. One will be killed mid-run.")


class View:
    """Prints each tick for good once it is over. On a terminal, those under way are redrawn beneath."""

    def __init__(self, diary: Diary, pids: dict[str, int], first_at: datetime, now: datetime, ticks: int) -> None:
        self._diary, self._pids, self._first_at, self._ticks = diary, pids, first_at, ticks
        self._began = time() + (first_at - now).total_seconds()  # on this machine's clock, like the diary
        self._printed = 0
        self._screen = console()
        self._live = Live(console=self._screen, auto_refresh=False, transient=True)

    def __enter__(self) -> Self:
        names = [Text(name, f"bold {_COLOURS[name]}") for name in NAMES]
        pids = [Text(f"pid {self._pids[name]}", "dim") for name in NAMES]
        say()
        say(aligned([Text(), Text(), *names, Text()], _WIDTHS))
        say(aligned([Text("tick", "dim"), Text("due", "dim"), *pids, Text()], _WIDTHS))
        if self._screen.is_interactive:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def refresh(self) -> None:
        self._live.update(Text())
        self._print_through(min(self._diary.reached, self._ticks))
        due = int((time() - self._began) // PERIOD) + 1
        pending = range(self._printed + 1, min(due, self._ticks, self._printed + _MOST_PENDING) + 1)
        self._live.update(Text("\n").join(self._line(number, over=False) for number in pending), refresh=True)

    def finish(self, ticks: int) -> None:
        self._live.update(Text())
        self._print_through(ticks)

    def _print_through(self, last: int) -> None:
        while self._printed < last:
            self._printed += 1
            self._screen.print(self._line(self._printed, over=True))

    def _line(self, number: int, *, over: bool) -> Text:
        tick = self._diary.ticks[number]
        due = (self._first_at + timedelta(seconds=(number - 1) * PERIOD)).astimezone()
        lanes = [self._lane(name, number) for name in NAMES]
        label = [Text(f"{number:>4}"), Text(f"{due:%H:%M:%S.%f}"[:10], "dim")]
        return aligned([*label, *lanes, self._remark(number, tick, over)], _WIDTHS)

    def _lane(self, name: str, number: int) -> Text:
        tick, colour = self._diary.ticks[number], _COLOURS[name]
        steps: list[Step] = [note.step for note in tick if note.worker == name]
        if "killed" in steps:
            return Text("✗ killed", "bold red")
        if not steps:
            return Text("" if number > self._diary.deaths.get(name, number) else "│", f"dim {colour}")
        if steps[-1] == "finished":
            return Text("● took over", f"bold {colour}") if tick.by("killed") else Text("● ran", colour)
        if steps[-1] == "cancelled":
            return Text("○ gave way", "yellow")
        return Text(f"{_SPINNER[int(time() * 10) % len(_SPINNER)]} running", colour)

    def _remark(self, number: int, tick: Tick, over: bool) -> Text:
        started, killed = tick.by("started"), tick.by("killed")
        if tick.is_doubled:
            return Text("DOUBLED", "bold red")
        if over and not tick.by("finished"):
            return Text("MISSED", "bold red")
        if killed and len(started) > 1:
            return Text(f"{started[-1].at - killed[0].at:.1f} s after the kill", "yellow")
        if killed:
            return Text(f"{LEASE} s lease running out", "yellow")
        late = (started[0].at if started else time()) - self._began - (number - 1) * PERIOD
        if not started:
            return Text("waiting its turn" if late > PERIOD / 2 else "", "dim")
        return Text(f"caught up, {late:.1f} s late" if late > PERIOD / 2 else "", "dim")


def tally(diary: Diary, ticks: int) -> bool:
    """Print what the handlers' own notes add up to, and return whether each tick ran once."""
    every_tick = [diary.ticks[number] for number in range(1, ticks + 1)]
    doubled = sum(tick.is_doubled for tick in every_tick)
    missed = sum(not tick.by("finished") for tick in every_tick)
    once = sum(bool(tick.by("finished")) and not tick.is_doubled for tick in every_tick)
    taken_over = sum(bool(tick.by("killed") and tick.by("finished")) for tick in every_tick)
    shares = Counter(note.worker for tick in every_tick for note in tick.by("finished"))
    passed = not doubled and not missed
    say(aligned([Text(), Text("ran", "dim"), *(Text(str(shares[n]), _COLOURS[n]) for n in NAMES), Text()], _WIDTHS))
    say()
    verdict = f"{'✓' if passed else '✗'} {once:,} of {counted(ticks, 'tick')} ran exactly once"
    counts = f": {doubled} doubled, {missed} missed, {taken_over} taken over."
    say(plain(verdict, "bold green" if passed else "bold red"), counts)
    say(plain("  Counted from a file that the handlers wrote, not from the store.", "dim"))
    return passed
