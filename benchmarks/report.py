"""Write a results file as tables beside it, and its headlines and chart into the performance page."""

import argparse
from pathlib import Path
from typing import Final

from benchmarks import chart, headlines, tables
from benchmarks.process import ROOT
from benchmarks.results import Results
from benchmarks.workloads import WORKLOADS

START: Final = "<!-- figures: written by python -m benchmarks.report -->"
END: Final = "<!-- end of figures -->"
CHART: Final = "images/performance.svg"
INTRODUCTION: Final = """# Results

Written by `python -m benchmarks.report`. A cell gives the median of the rounds, with their range in parentheses. In
brackets is how many times better that store's first tickonce row is than the peer: below 1, the peer won. Each heading
is the workload's name on the command line."""


def figures(results: Results) -> str:
    parts = [INTRODUCTION]
    if results.quick:
        parts.append("**These figures are from a quick run, at a fraction of the stated sizes.**")
    used: dict[str, list[str]] = {}
    for name, workload in WORKLOADS.items():
        if table := results.workloads.get(name):
            parts += [f"## {name}", tables.section(workload, table, every_verdict=len(workload.targets) <= 12)]
            for run in {series.run for store in table.values() for series in store.values()}:
                used.setdefault(run, []).append(name)
    runs = (f"- {run[:10]} ({', '.join(used[run])}): {results.runs[run]}" for run in sorted(used))
    return "\n\n".join([*parts, "## Hardware and versions", "\n".join(runs)])


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.report", description=__doc__)
    parser.add_argument("results", type=Path, help="what `python -m benchmarks --out` wrote")
    parser.add_argument("--page", type=Path, default=ROOT / "docs" / "performance.md")
    options = parser.parse_args(argv)
    for path in (options.results, options.page):
        if not path.is_file():
            parser.error(f"There is no file {path}.")
    results = Results.load(options.results)
    before, _, rest = options.page.read_text().partition(START)
    _, found, after = rest.partition(END)
    if not found:
        parser.error(f"{options.page} has no place for the figures. Add the lines {START} and {END}.")
    image = options.page.parent / CHART
    image.parent.mkdir(exist_ok=True)
    image.write_text(chart.draw(results))
    picture = f"![Rates and idle lateness of tickonce and its peers]({CHART})"
    options.page.write_text(f"{before}{START}\n\n{headlines.table(results)}\n\n{picture}\n\n{END}{after}")
    options.results.with_suffix(".md").write_text(figures(results) + "\n")


if __name__ == "__main__":
    main()
