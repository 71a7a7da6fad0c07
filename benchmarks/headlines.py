"""The performance page's table: a few figures on each store, beside the best peer there."""

from typing import Final, NamedTuple

from benchmarks.contenders import DEFAULTS, OURS
from benchmarks.drills import COMMITTED_RATE, RATE
from benchmarks.results import Results, is_rate
from benchmarks.tables import STORE_NAMES, markdown, number
from benchmarks.workloads import callers, scheduling, tenants

STORES: Final = ("postgres", "redis", "sqlite", "mysql", "mongodb")
_BURSTS: Final = ("burst", "mysql", "mongodb")
_UNLIKE_OURS: Final = ("huey, no fsync", "apscheduler3, def")


class Headline(NamedTuple):
    label: str
    workloads: tuple[str, ...]
    figure: str
    who: str = OURS
    against: tuple[str, ...] | None = None
    """The peers that it is compared with, if not all of its workload's."""


HEADLINES: Final = (
    Headline("**Daily tenants under `tickonce run`, a second**", ("tenants",), RATE, OURS, ("pgqueuer",)),
    Headline("The same, 1 ms from the store", ("tenants",), RATE, tenants.FAR, (tenants.FAR_PEER,)),
    Headline("The same, each with its own start", ("tenants",), RATE, tenants.OWN_STARTS, ()),
    Headline("The same, each followed by a step", ("tenants",), RATE, tenants.STEP, ()),
    Headline("A burst of one-shots, runs a second", _BURSTS, RATE),
    Headline("The same at the defaults", _BURSTS, RATE, DEFAULTS),
    Headline("The same, tuned, to the last commit", _BURSTS, COMMITTED_RATE),
    Headline("A burst of `def` handlers", ("threads",), RATE),
    Headline("A burst in two child processes", ("processes",), RATE),
    Headline("Under `Limit(running=5)`, of 250 possible", ("running",), RATE),
    Headline("Lateness when idle, median ms", ("lateness",), "p50 ms"),
    Headline("From `once()` to its start, median ms", ("handoff",), "p50 ms"),
    Headline("`once(key=)` a second, one caller", ("scheduling",), scheduling.SINGLY),
    Headline("The same through `.aio`", ("scheduling",), scheduling.SINGLY, scheduling.AIO),
    Headline("The same from 50 threads", ("callers",), callers.RATE),
    Headline("The same from 50 coroutines", ("callers",), callers.RATE, callers.AIO),
    Headline("`schedule_many`, schedules a second", ("scheduling",), scheduling.BULK),
    Headline("An idle worker's memory, MB", ("idle",), "MB"),
)


def _cell(results: Results, headline: Headline, store: str) -> str:
    tables = (results.workloads.get(name, {}).get(store) for name in headline.workloads)
    medians = {name: each.median(headline.figure) for name, each in next(filter(None, tables), {}).items()}
    if not (own := medians.get(headline.who)):
        return ""
    peers = {name: value for name, value in medians.items() if value and not name.startswith((OURS, *_UNLIKE_OURS))}
    if headline.against is not None:
        peers = {name: value for name, value in peers.items() if name in headline.against}
    if not peers:
        return number(own)
    ratios = {name: own / value if is_rate(headline.figure) else value / own for name, value in peers.items()}
    best = min(ratios, key=ratios.__getitem__)
    return f"{number(own)} ({ratios[best]:.2g}x {best})" if ratios[best] < 100 else f"{number(own)} (over 100x {best})"


def table(results: Results) -> str:
    rows = [[each.label, *(_cell(results, each, store) for store in STORES)] for each in HEADLINES]
    return markdown(["", *(STORE_NAMES[store] for store in STORES)], [row for row in rows if any(row[1:])])
