"""Results as Markdown tables, which also read well in a terminal."""

from collections.abc import Sequence
from statistics import median

from benchmarks.bench import Workload
from benchmarks.contenders import OURS
from benchmarks.results import Series, Table, Target, is_rate

STORE_NAMES = {
    "postgres": "PostgreSQL",
    "mysql": "MySQL",
    "redis": "Redis",
    "sqlite": "SQLite",
    "mongodb": "MongoDB",
    "": "none",
}


def number(value: float) -> str:
    """To three significant figures."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if abs(rounded) >= 100 else f"{rounded:g}"


def markdown(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = (header, ["-" * width for width in widths], *rows)
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def _cell(series: Series, figure: str, ours: Series | None) -> str:
    if not (samples := series.samples.get(figure)):
        return ""
    middle = median(samples)
    text = number(middle)
    if min(samples) != max(samples):
        text += f" ({number(min(samples))} to {number(max(samples))})"
    if ours and middle and (our_middle := ours.median(figure)):
        text += f" [{number(our_middle / middle if is_rate(figure) else middle / our_middle)}x]"
    return text


def figures(table: Table) -> str:
    """Each median, with its range, and for a peer, how many times better tickonce did."""
    columns = [(store, name, series) for store in STORE_NAMES for name, series in table.get(store, {}).items()]
    names = list(dict.fromkeys(figure for _, _, series in columns for figure in series.samples))
    labels = [[STORE_NAMES[store], name + (" (FAILED)" if series.error else "")] for store, name, series in columns]
    cells = [
        [_cell(series, figure, None if name.startswith(OURS) else table[store].get(OURS)) for figure in names]
        for store, name, series in columns
    ]
    if len(names) > len(columns) + 2:
        header = ["", *(", ".join(label).replace(f", {OURS}", "") for label in labels)]
        return markdown(header, list(zip(names, *cells, strict=True)))
    return markdown(["store", "scheduler", *names], [label + row for label, row in zip(labels, cells, strict=True)])


def _verdict_row(target: Target, table: Table) -> list[str]:
    verdict = target.judge(table)
    times = "x" if target.against else ""
    goal = f"{'at least' if is_rate(target.figure) else 'at most'} {number(target.bound)}{times}"
    if target.against:
        goal += f" {verdict.rival or ' or '.join(target.against)}"
    if target.their_figure:
        goal += f"'s {target.their_figure}"
    measured = "" if verdict.value is None else number(verdict.value) + times
    outcome = verdict.outcome + ("" if verdict.same_run else " (across two runs)")
    return [STORE_NAMES[target.store], target.who, target.figure, goal, measured, outcome]


def section(workload: Workload, table: Table, *, every_verdict: bool = True) -> str:
    """A workload's summary, figures and targets."""
    rows = [_verdict_row(target, table) for target in workload.targets if target.store in table]
    parts = [workload.summary, figures(table)]
    shown = [row for row in rows if every_verdict or row[-1] != "met"]
    if len(shown) < len(rows):
        parts.append(f"Targets met: {len(rows) - len(shown)} of {len(rows)}." + (" The others:" if shown else ""))
    if shown:
        parts.append(markdown(["store", "scheduler", "figure", "target", "measured", "outcome"], shown))
    return "\n\n".join(parts)
