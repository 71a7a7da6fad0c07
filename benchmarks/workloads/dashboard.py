import os
import secrets
import subprocess
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from http.client import HTTPConnection
from statistics import median
from urllib.parse import quote

from msgspec import json

from benchmarks.bench import Bench, Workload
from benchmarks.contenders import NATIVE_STORES, ours
from benchmarks.drills import milliseconds
from benchmarks.filled import FULL, full_store_with_worker
from benchmarks.process import PATIENCE, Failed
from benchmarks.results import Target
from benchmarks.workloads.commands import TICKONCE
from tests.servers.base import HOST, free_port

REQUESTS = [
    "GET /",
    "GET /?q=tenant-000007",
    "GET /?q=nobody",
    "GET /?q=Nobody",
    "GET /timeline",
    "GET /timeline?q=job-00003",
    "GET /jobs/bench",
    "GET /jobs/bench?key=tenant-000007",
    "GET /jobs/bench?status=paused",
    "GET /jobs/job-00003",
    "GET /runs",
    "GET /runs?key=tenant-000007",
    "GET /runs?job=bench&key=tenant-000007&show=failed",
    "GET /runs?show=failed",
    "GET /runs?job=bench&show=failed",
    "GET /runs?key=Nobody",
    "GET /runs?job=jbo-00003",
    "GET /runs/{id}",
    "GET /workers",
    "GET /audit",
    "GET /audit?job=bench&key=tenant-000007",
    "GET /health",
    "GET /metrics",
    "GET /api/jobs",
    "GET /api/jobs/bench",
    "GET /api/jobs/bench/schedules",
    "GET /api/runs",
    "GET /api/runs?status=failed",
    "GET /api/runs?job=bench&key=tenant-000007",
    "GET /api/runs/{id}",
    "GET /api/workers",
    "GET /api/problems",
    "GET /api/audit",
    "POST /api/jobs/bench/pause",
    "POST /api/jobs/bench/resume",
    "POST /api/jobs/job-00002/trigger",
    "POST /api/jobs/job-00002/backfill",
    "POST /api/jobs/bench/retry_failed",
    "POST /api/runs/{id}/abort",
    "POST /api/runs/{id}/retry",
]
BODIES = {"backfill": {"start": "2025-01-01T00:00:00Z", "end": "2026-01-01T00:00:00Z", "dry_run": True}}


@contextmanager
def served(url: str) -> Iterator[Callable[..., bytes]]:
    """Run `tickonce web`, and give a function that makes a request of it."""
    port, token = free_port(), secrets.token_urlsafe()
    argv = [str(TICKONCE), "web", "--url", url, "--port", str(port)]
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}

    def ask(request: str, values: object = None) -> bytes:
        method, path = request.split()
        body = json.encode(values or BODIES.get(path.rpartition("/")[2], {})) if method == "POST" else None
        with closing(HTTPConnection(HOST, port, timeout=PATIENCE)) as connection:
            connection.request(method, path, body, headers | {"Idempotency-Key": secrets.token_hex()})
            response = connection.getresponse()
            answer = response.read()
        if response.status not in (200, 202):
            raise Failed(f"{request} gave {response.status}: {answer[:300]!r}")
        return answer

    with subprocess.Popen(argv, env=os.environ | {"TICKONCE_TOKEN": token}, stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout
            if not server.stdout.readline():  # it prints its link once it listens
                raise Failed("`tickonce web` did not start.")
            yield ask
        finally:
            server.kill()


def measure(bench: Bench) -> None:
    for contender in bench.select(ours()):
        with (
            bench.trial(contender) as figures,
            full_store_with_worker(bench, contender.store) as url,
            served(url) as ask,
        ):
            failed = json.decode(ask("GET /api/runs?job=job-00003&status=failed&limit=3"))["items"]
            for request in REQUESTS:
                calls = [partial(ask, request.format(id=quote(run["id"], safe=""))) for run in failed]
                figures[f"`{request}`"] = median(map(milliseconds, calls))


WORKLOAD = Workload(
    f"Milliseconds for each page and endpoint of `tickonce web`, on a store with {FULL}: the median of three requests.",
    measure,
    [Target(store, f"`{request}`", 200) for store in NATIVE_STORES for request in REQUESTS],
    most_rounds=1,
)
