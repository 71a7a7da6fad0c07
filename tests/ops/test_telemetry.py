"""Metrics, spans and log records."""

import asyncio
import logging
import re
import subprocess
import sys
from pathlib import Path

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import StatusCode
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.parser import text_string_to_metric_families

from tests.servers.proxy import Proxy
from tests.support.operations import run_now, switchable, wait_for_problems
from tests.support.waiting import wait_until
from tickonce import InvalidValue, ProblemRaised, every
from tickonce.contrib import opentelemetry, prometheus

COUNTS_ITS_OWN_RUN = """
import os
from prometheus_client import Counter
from tickonce import RunFinished, Scheduler
from tickonce.contrib.prometheus import instrument
scheduler = Scheduler(namespace=os.environ["TICKONCE_NAMESPACE"])
job = scheduler.job("report")(lambda: None)
instrument(scheduler)
Counter("app_logins", "Not ours.").inc()
scheduler.on(RunFinished)(lambda event: scheduler.shutdown())
job.once()
scheduler.run()
"""


def samples(body):
    """Each sample's value, by its name and its labels other than `scheduler`. None may come twice."""
    found = [
        (
            (sample.name, *(value for label, value in sorted(sample.labels.items()) if label != "scheduler")),
            sample.value,
        )
        for family in text_string_to_metric_families(body.decode())
        for sample in family.samples
    ]
    assert len(dict(found)) == len(found)
    return dict(found)


def scrape(scheduler):
    return samples(prometheus.render(scheduler)[0])


@pytest.fixture
def busy(make, clock):
    """A scheduler that has run, failed and skipped, with its registry."""
    scheduler, registry = make(lease="1d"), CollectorRegistry()
    scheduler.job("hourly", every("1h"), grace="1h")(lambda: None)
    digest = switchable(scheduler, 'di"gest')
    for _ in range(2):
        prometheus.instrument(scheduler, registry)
    scheduler.start()
    for tenant in ("acme", "globex"):
        digest.once(key=tenant)
    wait_until(lambda: scrape(scheduler)["tickonce_runs_total", 'di"gest', "failed"] == 2, "both failures")
    clock.jump(3 * 3600 + 100)
    wait_until(lambda: scrape(scheduler)["tickonce_runs_total", "hourly", "succeeded"], "the late run")
    scheduler.worker.pause()  # which renews the heartbeat that the jump outdated
    wait_until(lambda: [worker for worker in scheduler.workers() if worker.paused], "a heartbeat")
    return scheduler, registry


def test_runs_are_counted_by_job_and_never_by_key(busy):
    scheduler, registry = busy
    body = generate_latest(registry)
    found = samples(body)
    assert found == scrape(scheduler)
    assert found["tickonce_runs_total", "hourly", "succeeded"] == 1
    assert found["tickonce_runs_total", "hourly", "failed"] == 0
    assert found["tickonce_run_duration_seconds_count", 'di"gest'] == 2
    assert found["tickonce_skipped_ticks_total", "hourly", scheduler.history(status="skipped")[0].reason] == 2
    [run] = scheduler.history(status="succeeded")
    assert found["tickonce_run_lateness_seconds_sum", "hourly"] == run.lateness.total_seconds() >= 100
    assert b"acme" not in body


def test_a_client_reports_the_cluster(busy, make):
    worker, client = busy[0], make()
    client['di"gest'].pause()
    [hourly] = worker.jobs(["hourly"])
    found = scrape(client)
    assert prometheus.render(client)[1].startswith("text/plain")
    assert found[("tickonce_store_up",)] == found[("tickonce_workers",)] == 1
    assert found["tickonce_problems", 'di"gest', "failing"] == 2
    assert found["tickonce_job_last_success_timestamp_seconds", "hourly"] == hourly.last_success_at.timestamp()
    assert found["tickonce_job_next_due_timestamp_seconds", "hourly"] == hourly.next_at.timestamp()
    assert (found["tickonce_job_paused", 'di"gest'], found["tickonce_job_paused", "hourly"]) == (1, 0)
    assert ("tickonce_job_last_success_timestamp_seconds", 'di"gest') not in found


def test_the_alert_rules_and_the_manual_name_real_metrics(busy):
    exported = set(re.findall(r"^# TYPE (\w+)", prometheus.render(busy[0])[0].decode(), re.MULTILINE))
    exported = {name for name in exported if not name.endswith("_created")}
    root = Path(__file__).parents[2]
    in_rules = re.findall(r"tickonce_\w+", (root / "deploy/prometheus-alerts.yml").read_text())
    assert {name.removesuffix("_bucket") for name in in_rules} <= exported
    assert set(re.findall(r"tickonce_\w+", (root / "docs/operations.md").read_text())) == exported


def test_a_scrape_says_that_the_store_is_down(make, redis_server):
    with Proxy(redis_server.port) as proxy:
        scheduler = make(proxy.reroute(redis_server.url))
        proxy.cut(refuse=True)
        assert scrape(scheduler) == {("tickonce_store_up",): 0}
        proxy.heal()
        assert scrape(scheduler)[("tickonce_store_up",)] == 1
        scheduler.store.close()


def test_schedulers_share_a_registry(make):
    registry = CollectorRegistry(auto_describe=True)
    for namespace in ("billing", "mail", "mail"):
        prometheus.instrument(make(namespace=namespace), registry)
    ups = re.findall(r'^tickonce_store_up\{scheduler="(\w+)"\} 1', generate_latest(registry).decode(), re.MULTILINE)
    assert ups == ["billing", "mail"]


def test_multiprocess_mode_adds_up_the_processes(make, spawn, sqlite_url, tmp_path, monkeypatch):
    (tmp_path / "metrics").mkdir()  # apart from jobs.db, which older clients would read as metrics
    monkeypatch.setenv("PROMETHEUS_MULTIPROC_DIR", str(tmp_path / "metrics"))
    for _ in range(2):
        assert spawn("-c", COUNTS_ITS_OWN_RUN).wait(60) == 0
    found = scrape(make(sqlite_url))
    assert found["tickonce_runs_total", "report", "succeeded"] == 2
    assert found["tickonce_run_duration_seconds_count", "report"] == 2
    assert found[("tickonce_jobs",)] == 1
    assert ("app_logins_total",) not in found


@pytest.mark.parametrize(("extra", "package"), [("prometheus", "prometheus_client"), ("opentelemetry",) * 2])
def test_a_missing_extra_is_named(extra, package):
    code = f"import sys; sys.modules[{package!r}] = None; import tickonce.contrib.{extra}"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.stderr.endswith(f"pip install 'tickonce[{extra}]'\n")


@pytest.fixture
def traced(make):
    scheduler, provider, exporter = make(), TracerProvider(shutdown_on_exit=False), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    for _ in range(2):
        opentelemetry.instrument(scheduler, provider)
    return scheduler, provider.get_tracer("app"), exporter.get_finished_spans


@pytest.mark.parametrize("is_async", [False, True])
def test_each_run_is_a_trace_with_its_span_current_in_the_handler(traced, is_async):
    scheduler, tracer, spans = traced

    def query():
        tracer.start_span("query").end()

    async def query_later():
        await asyncio.sleep(0)
        query()

    async def app():
        with tracer.start_as_current_span("startup"):
            async with scheduler:
                return await asyncio.to_thread(run_now, scheduler, "report")

    scheduler.job("report")(query_later if is_async else query)
    run = asyncio.run(app())
    inner, span, _ = spans()
    assert (span.name, span.parent, span.status.is_ok) == ("report", None, True)
    assert inner.parent.span_id == span.context.span_id
    assert (span.attributes["tickonce.run_id"], span.attributes["tickonce.attempt"]) == (run.id, 1)


def test_failures_and_timeouts_mark_the_span(traced):
    scheduler, _, spans = traced
    switchable(scheduler, "broken")

    @scheduler.job("slow", timeout="200ms")
    async def slow():
        await asyncio.Event().wait()

    scheduler.start()
    assert [run_now(scheduler, name).status for name in ("broken", "slow")] == ["failed", "timed_out"]
    assert [span.status.status_code for span in spans()] == [StatusCode.ERROR] * 2
    assert [span.attributes["error.type"] for span in spans()] == ["RuntimeError", "CancelledError"]
    assert spans()[0].events[0].attributes["exception.message"] == "boom"


def test_tracing_keeps_the_check_for_missing_args(traced):
    with pytest.raises(InvalidValue, match="needs a value for 'tenant'"):
        traced[0].job("digest")(lambda tenant: None).once()


def test_log_records_carry_the_run(make, caplog):
    caplog.set_level(logging.INFO, "tickonce")
    scheduler = make()
    job = switchable(scheduler, "report", retries=1, backoff=0)
    scheduler.on(ProblemRaised)(lambda event: None)
    scheduler.start()
    job.once(key="acme")
    [problem] = wait_for_problems(scheduler, ("report", "failing"))
    raised = wait_until(lambda: [record for record in caplog.records if hasattr(record, "problem")], "the problem")[0]
    assert (raised.levelname, raised.job, raised.problem, raised.run_id) == (
        "WARNING", "report", "failing", problem.run_id,
    )  # fmt: skip
    scheduler.shutdown()
    records = [record for record in caplog.records if getattr(record, "attempt", 0) and record.job == "report"]
    records.sort(key=lambda record: record.attempt)
    assert [(each.levelname, each.attempt, getattr(each, "status", None)) for each in records] == [
        ("INFO", 1, None), ("ERROR", 1, "failed"), ("INFO", 2, None), ("ERROR", 2, "failed"),
    ]  # fmt: skip
    assert {(each.key, each.run_id, each.worker) for each in records} == {("acme", problem.run_id, scheduler.worker.id)}
    assert records[1].exc_info[0] is RuntimeError
