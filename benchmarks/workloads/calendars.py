from collections.abc import Mapping
from datetime import date

from msgspec.structs import replace

from benchmarks.bench import Bench, Workload
from benchmarks.contenders import NATIVE_STORES, OURS, ours
from benchmarks.drills import RATE, burst
from benchmarks.results import Target

STORING = "schedules/s"
RECENT = date.today().year - 6  # each zone's 2,000 tenants start on consecutive days

DAILY, OWN_DAILY = f"{OURS}, daily", f"{OURS}, daily, own starts"
NEW, OLD = f"{OURS}, rrule, own starts", f"{OURS}, rrule, own starts from 1990"
SHARED = {f"{OURS}, {form}": {"form": form} for form in ("business days", "rrule", "nth business day", "union")}
OWN = {f"{name}, own starts": options | {"starts": RECENT} for name, options in SHARED.items()}
KINDS: dict[str, Mapping[str, object]] = {
    DAILY: {"form": "daily"},
    **SHARED,
    OWN_DAILY: {"form": "daily", "starts": RECENT},
    **OWN,
    OLD: {"form": "rrule", "starts": 1990},
}
# The history must keep every run, for the check that each was recorded.
CONTENDERS = [
    contender
    for name, options in KINDS.items()
    for contender in ours(name, options={**options, "settings": {"retention": 1_000_000}})
]


def measure(bench: Bench) -> None:
    for contender in bench.select(CONTENDERS):
        with bench.trial(contender) as figures, bench.fresh(replace(contender, name="calendars")) as workers:
            done = burst(workers, bench.size(100_000, 1000))
            figures |= {STORING: done.runs / done.scheduling_seconds, RATE: done.figures[RATE]}


WORKLOAD = Workload(
    "100,000 tenants in 50 time zones are given timetables, which are made and then stored in one call, and all fall "
    "due at one instant. Those of a zone share one timetable, or each has its own start.",
    measure,
    [
        Target(store, figure, bound, [rival], who)
        for store in NATIVE_STORES
        for figure in (STORING, RATE)
        for names, bound, rival in (
            ([*SHARED, *OWN], 0.5, DAILY),
            (OWN, 0.5, OWN_DAILY),
            ([OLD], 0.8, NEW),
        )
        for who in names
    ],
    most_rounds=1,
    by_default=False,
)
