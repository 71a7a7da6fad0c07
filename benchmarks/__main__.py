"""Run tickonce and its peers side by side."""

import argparse
import math
import signal
import sys
from collections.abc import Iterator
from pathlib import Path
from time import monotonic

from benchmarks import tables
from benchmarks.bench import Bench
from benchmarks.contenders import STORES
from benchmarks.results import Results, Table, environment, timestamp
from benchmarks.servers import Servers
from benchmarks.workloads import WORKLOADS

ADAPTERS = sorted({path.stem for path in Path(__file__).with_name("adapters").glob("[!_]*")} - {"base", "children"})


def parse(argv: list[str] | None) -> argparse.Namespace:
    by_default = [name for name, workload in WORKLOADS.items() if workload.by_default]
    others = ", ".join(name for name in WORKLOADS if name not in by_default)
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("workloads", nargs="*", default=by_default, help=f"{', '.join(by_default)}; if named: {others}")
    parser.add_argument("--store", nargs="+", action="extend", choices=STORES, help="by default, all")
    parser.add_argument("--only", nargs="+", action="extend", choices=ADAPTERS, help="by default, all")
    parser.add_argument("--repeat", type=int, default=3, help="rounds of each workload (default: 3)")
    parser.add_argument("--minutes", type=float, default=math.inf, help="leave out repeats that would end later")
    parser.add_argument("--quick", action="store_true", help="one small round, to see that everything works")
    parser.add_argument("--out", type=Path, help="a JSON file into which the results are merged")
    options = parser.parse_args(argv)
    for name in set(options.workloads) - WORKLOADS.keys():
        parser.error(f"There is no workload {name!r}. Choose from {', '.join(WORKLOADS)}.")
    if options.repeat < 1:
        parser.error(f"--repeat {options.repeat} would measure nothing. Give at least 1.")
    if options.out and not options.out.parent.is_dir():
        parser.error(f"There is no directory {options.out.parent}. Create it, or give another --out.")
    if options.out and options.out.exists() and Results.load(options.out).quick != options.quick:
        parser.error(f"{options.out} cannot hold both quick and full results. Give another --out.")
    return options


def rounds(options: argparse.Namespace) -> Iterator[tuple[int, str]]:
    """Every workload gets its first round before any gets a second, so that `--minutes` costs only repeats."""
    for number in range(1 if options.quick else options.repeat):
        for name in dict.fromkeys(options.workloads):
            if number < WORKLOADS[name].most_rounds:
                yield number, name


def measure(options: argparse.Namespace, results: Results) -> dict[str, Table]:
    """Run the workloads, saving after each round, and give what was measured."""
    run, machine, deadline = timestamp(), environment(), monotonic() + options.minutes * 60
    results.runs[run] = machine
    measured: dict[str, Table] = {}
    with Servers() as servers:
        bench = Bench(servers, run, options.store or STORES, options.only or (), options.quick)
        for bench.round, name in rounds(options):
            began, spent = monotonic(), machine.seconds.get(name, 0)
            if bench.round and began + spent / bench.round > deadline:
                print(f"{name}, round {bench.round + 1}: left out for lack of time", file=sys.stderr)
                continue
            bench.table = measured.setdefault(name, {})
            WORKLOADS[name].measure(bench)
            print(f"{name}, round {bench.round + 1}: {monotonic() - began:.0f} s", file=sys.stderr)
            machine.seconds[name] = round(spent + monotonic() - began, 1)
            machine.versions |= servers.versions
            results.merge(name, bench.table)
            if options.out:
                results.save(options.out)
    print(f"\n{machine}")
    return measured


def main(argv: list[str] | None = None) -> int:
    """Give 1 if any contender failed. A missed target is a result, not a failure."""
    options = parse(argv)
    results = Results.load(options.out) if options.out and options.out.exists() else Results(options.quick)
    measured = measure(options, results)
    for name, table in measured.items():
        if table:
            shown = {store: results.workloads[name][store] for store in table}
            print(f"\n## {name}\n\n{tables.section(WORKLOADS[name], shown)}")
    return int(any(each.error for table in measured.values() for store in table.values() for each in store.values()))


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are stopped
    sys.exit(main())
