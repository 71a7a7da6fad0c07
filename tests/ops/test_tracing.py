"""OpenTelemetry beyond one run's span: links, other processes, and the spans that must not be made."""

import asyncio
import json
import sqlite3
import sys
from contextlib import closing, nullcontext

import pymysql
import pytest
from opentelemetry import context
from opentelemetry.sdk.trace import TracerProvider, sampling
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from tests.support.operations import run_now, switchable
from tests.support.waiting import wait_until
from tickonce import Scheduler, hourly
from tickonce.contrib import opentelemetry
from tickonce.contrib.alerts import webhook
from tickonce.stores import MemoryStore
from tickonce.testing import Harness

IN_CHILDREN = """
import json, os, sys
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor, SpanExporter
from tickonce import Retry, RunFinished, Scheduler
from tickonce.contrib.opentelemetry import instrument

def note(name, **fields):
    with open(f"{sys.argv[1]}/{name}.json", "w") as file:
        json.dump(fields, file)

class ToFiles(SpanExporter):
    def export(self, spans):
        for span in spans:
            note(span.name, id=span.context.span_id, parent=span.parent and span.parent.span_id, **span.attributes)

if __name__ == "__main__" or sys.argv[2] == "on import":
    trace.set_tracer_provider(provider := TracerProvider())
    provider.add_span_processor(SimpleSpanProcessor(ToFiles()))
scheduler = Scheduler()
instrument(scheduler)

@scheduler.job("works", isolation="process")
def works():
    trace.get_current_span().set_attribute("rows", 3)
    note("current", id=trace.get_current_span().get_span_context().span_id)

@scheduler.job("dies", isolation="process")
def dies():
    os._exit(3)

@scheduler.job("defers", isolation="process")
def defers():
    raise Retry("1h")

if __name__ == "__main__":
    ends = {}

    @scheduler.on(RunFinished)
    def stop_after_all(event):
        ends[event.run.job] = event.run.status
        if len(ends) == 3:
            scheduler.shutdown()

    works.once(), dies.once(), defers.once()
    scheduler.run()
    note("ends", **ends)
"""


class Tracing:
    def __init__(self, scheduler, **options):
        provider, self._exporter = TracerProvider(shutdown_on_exit=False, **options), InMemorySpanExporter()
        provider.add_span_processor(SimpleSpanProcessor(self._exporter))
        opentelemetry.instrument(scheduler, provider)
        self.span = provider.get_tracer("app").start_as_current_span

    def spans(self, name):
        return [span for span in self._exporter.get_finished_spans() if span.name == name]

    def links(self, name):
        """For each span of this name, the names of those that it links to."""
        names = {
            (each.context.trace_id, each.context.span_id): each.name for each in self._exporter.get_finished_spans()
        }
        return [
            [names[link.context.trace_id, link.context.span_id] for link in span.links] for span in self.spans(name)
        ]


def test_each_attempt_links_to_the_caller_of_once(make, store):
    scheduler = make(store)
    tracing, job = Tracing(scheduler), switchable(scheduler, "mail", retries=1, backoff=0)
    with tracing.span("request"):
        asyncio.run(job.once.aio())
    scheduler.start()
    wait_until(lambda: len(tracing.spans("mail")) == 2, "both attempts")
    assert tracing.links("mail") == [["request"], ["request"]]
    assert [span.parent for span in tracing.spans("mail")] == [None, None]


def test_a_call_in_a_transaction_is_linked_too(make, sqlite_url, tmp_path):
    scheduler = make(sqlite_url)
    tracing, job = Tracing(scheduler), scheduler.job("mail")(lambda: None)
    scheduler.start()
    with tracing.span("request"), closing(sqlite3.connect(tmp_path / "jobs.db")) as connection, connection:
        job.once(connection=connection)
    assert wait_until(lambda: tracing.links("mail"), "the run") == [["request"]]


def test_only_the_call_that_a_run_stands_for_is_linked():
    scheduler = Scheduler()
    tracing, job = Tracing(scheduler), scheduler.job("mail")(lambda: None)
    with Harness(scheduler) as harness:
        for name, if_exists in [("replaced", "replace"), ("stored", "replace"), ("ignored", "keep")]:
            with tracing.span(name):
                job.once(key="k", delay="1m", if_exists=if_exists)
        harness.advance("1m")
        job.once(key="k")
        harness.advance("1m")
        with tracing.span("replaced by a timetable"):
            job.once(key="k", delay="1d")
            job.schedule(hourly(), key="k")
        harness.advance("1h")
    assert tracing.links("mail") == [["stored"], [], []]


def test_a_call_that_is_not_sampled_stores_nothing_more():
    def stored(sampler):
        scheduler = Scheduler()
        job = scheduler.job("mail")(lambda: None)
        with Tracing(scheduler, sampler=sampler).span("request") if sampler else nullcontext(), Harness(scheduler):
            key = job.once(delay="1h")
            return scheduler.store.read(scheduler.namespace, [("mail", key)])[0].body

    assert stored(None) == stored(sampling.ALWAYS_OFF) != stored(sampling.ALWAYS_ON)


@pytest.mark.parametrize("set_up", ["on import", "in the worker alone"])
def test_a_span_is_current_in_a_child_and_outlasts_its_death(spawn, tmp_path, set_up):
    (tmp_path / "app.py").write_text(IN_CHILDREN)
    assert spawn(tmp_path / "app.py", tmp_path, set_up, TICKONCE_NAMESPACE="default").wait(120) == 0
    seen = {path.stem: json.loads(path.read_text()) for path in tmp_path.glob("*.json")}
    assert seen["ends"] == {"works": "succeeded", "dies": "failed", "defers": "deferred"}
    assert (seen["dies"]["error.type"], seen["defers"]["tickonce.deferred"]) == ("ProcessFailed", True)
    if set_up == "on import":
        assert seen["works handler"] == {"id": seen["current"]["id"], "parent": seen["works"]["id"], "rows": 3}
    else:
        assert seen["current"]["id"] == seen["works"]["id"]


def test_a_command_gets_its_span_as_traceparent(make):
    scheduler = make()
    tracing = Tracing(scheduler)
    scheduler.command("tool", [sys.executable, "-Sc", "import os; print(os.environ['TRACEPARENT'])"])
    scheduler.start()
    output, [span] = run_now(scheduler, "tool").output, tracing.spans("tool")
    assert output.startswith(f"00-{span.context.trace_id:032x}-{span.context.span_id:016x}-")


def is_muted():
    """What each instrumented library asks before it makes a span."""
    return bool(context.get_value(context._SUPPRESS_INSTRUMENTATION_KEY))


def test_the_workers_own_calls_are_muted_and_the_apps_are_not(make, endpoint):
    seen = set()

    class Instrumented(MemoryStore):
        def claim(self, *args, **options):
            seen.add(("claim", is_muted()))
            return super().claim(*args, **options)

    scheduler = make(Instrumented())
    scheduler.job("mail")(lambda: seen.add(("handler", is_muted())) or 1 / 0).once()
    webhook(scheduler, endpoint.url, format=lambda alert: seen.add(("webhook", is_muted())) or "text")
    scheduler.start()
    wait_until(lambda: endpoint.requests, "the alert")
    assert (seen, is_muted()) == ({("claim", True), ("handler", False), ("webhook", True)}, False)


def test_on_mysql_no_statement_passes_through_what_tracers_wrap(make, mysql_server, monkeypatch):
    """The store's statements have jobs' args in them."""
    monkeypatch.setattr(pymysql, "connect", lambda **_: pytest.fail("A tracer would see this connection."))
    job = make(mysql_server.url).job("mail")(lambda email: None)
    assert job.get(job.once(delay="1h", args={"email": "ada@example.com"})).args == {"email": "ada@example.com"}
