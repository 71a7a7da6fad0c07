"""A short chaos run on each store, with every kind of fault once, beside the neighbours that are soon over."""

import pytest

from chaos.cluster import STORES
from chaos.run import Options, run
from chaos.workload import HOLDS_GIL, NEIGHBOURS


@pytest.mark.timeout(400)
@pytest.mark.parametrize("kind", STORES)
def test_no_promise_is_broken(kind, tmp_path):
    quick = list(NEIGHBOURS).index(HOLDS_GIL) + 1
    # MongoDB may be emulated, and nothing starts once a claim takes longer than its lease.
    ticks, workers, lease, neighbours = (4, 3, 5, 0) if kind == "mongodb" else (300, 5, 1, quick)
    options = Options(kind, ticks, 8, workers, seed=1, lease=lease, pause=0.3, neighbours=neighbours, untimed=True)
    summary, violations = run(options, tmp_path)
    assert violations == []
    assert summary.startswith(f"{kind}: ok: ")
