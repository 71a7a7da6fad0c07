"""The performance page's chart: a panel of bars for each headline figure."""

from html import escape
from typing import Final

from benchmarks.contenders import OURS
from benchmarks.drills import RATE
from benchmarks.results import Results, Table, is_rate
from benchmarks.tables import STORE_NAMES, number

PANELS: Final = (
    ("tenants", RATE, "50,000 daily tenants under tickonce run, beside pgqueuer's tuned burst: runs per second"),
    ("burst", RATE, "A burst of one-shots: runs started per second (more is better)"),
    ("lateness", "p50 ms", "An idle worker: median lateness in milliseconds (less is better)"),
)
WIDTH: Final = 760
LEFT: Final = 240
LONGEST_BAR: Final = 450
LINE: Final = 22
STYLE: Final = """
text { font: 13px system-ui, sans-serif; fill: #1f2328 } .bold { font-weight: 600 }
.page { fill: #fff } .ours { fill: #0969da } .peer { fill: #afb8c1 }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 } .page { fill: #0d1117 } .ours { fill: #4493f8 } .peer { fill: #59636e }
}
"""


def _bars(table: Table, figure: str) -> dict[str, list[tuple[float, str]]]:
    """Each store's medians and their owners, best first."""
    return {
        title: sorted(bars, reverse=is_rate(figure))
        for store, title in STORE_NAMES.items()
        if (bars := [(value, name) for name, each in table.get(store, {}).items() if (value := each.median(figure))])
    }


def draw(results: Results) -> str:
    parts, y = [], 6
    for workload, figure, title in PANELS:
        if not (stores := _bars(results.workloads.get(workload, {}), figure)):
            continue
        y += LINE
        parts.append(f'<text class="bold" x="12" y="{y}">{title}</text>')
        scale = LONGEST_BAR / max(max(bars)[0] for bars in stores.values())
        for store, bars in stores.items():
            y += 8
            parts.append(f'<text class="bold" x="12" y="{y + LINE}">{store}</text>')
            for value, name in bars:
                y += LINE
                length, kind = max(1, round(value * scale)), "ours" if name.startswith(OURS) else "peer"
                parts += [
                    f'<text x="{LEFT - 8}" y="{y}" text-anchor="end">{escape(name)}</text>',
                    f'<rect class="{kind}" x="{LEFT}" y="{y - 13}" width="{length}" height="16"/>',
                    f'<text x="{LEFT + length + 6}" y="{y}">{number(value)}</text>',
                ]
        y += LINE
    head = f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y}" viewBox="0 0 {WIDTH} {y}">'
    page = f'<title>tickonce and its peers</title><style>{STYLE}</style><rect class="page" width="100%" height="100%"/>'
    return "\n".join([head, page, *parts, "</svg>\n"])
