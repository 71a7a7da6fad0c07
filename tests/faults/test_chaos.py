"""A short chaos run on each store, with every kind of fault once, beside the neighbours that are soon over."""

import os
import subprocess
import sys
from contextlib import ExitStack

import pytest

from chaos.cluster import STORES, Cluster
from chaos.run import Options, run
from chaos.store_clock import CAN_BE_SET
from chaos.workload import HOLDS_GIL, NEIGHBOURS


@pytest.mark.timeout(400)
@pytest.mark.parametrize("kind", STORES)
def test_no_promise_is_broken(kind, tmp_path):
    quick = list(NEIGHBOURS).index(HOLDS_GIL) + 1
    # MongoDB may be emulated, and nothing starts once a claim takes longer than its lease.
    ticks, workers, lease, neighbours = (4, 3, 5, 0) if kind == "mongodb" else (300, 3, 1, quick)
    options = Options(kind, ticks, 12, workers, seed=1, lease=lease, pause=0.3, neighbours=neighbours, untimed=True)
    summary, violations = run(options, tmp_path)
    assert violations == []
    assert summary.startswith(f"{kind}: ok: ")


AHEAD = """
import sys, time, tickonce
print(tickonce.Scheduler(sys.argv[1]).core.namespace.reading().now / 1000 - time.time())
"""


@pytest.mark.parametrize("kind", CAN_BE_SET)
def test_the_stores_clock_can_be_set_both_ways_and_pythons_stays(kind, tmp_path):
    with ExitStack() as stack:
        cluster = Cluster(kind, 1, 1, tmp_path, stack)
        environment = os.environ | cluster.replicas[0].environment
        for hours in (1, -1):
            cluster.clock.set(hours * 3_600_000)
            ahead = subprocess.check_output([sys.executable, "-c", AHEAD, cluster.url], env=environment)
            assert round(float(ahead) / 3600) == hours
