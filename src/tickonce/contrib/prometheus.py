"""Prometheus metrics: counters of this process's runs, and gauges of the whole cluster read at scrape time."""

import logging
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from typing import Final
from weakref import WeakKeyDictionary

from tickonce.api.scheduler import Scheduler
from tickonce.errors import ConfigurationError, TickonceError
from tickonce.events import RunFinished, RunSkipped, SchedulerError
from tickonce.policy.causes import OTHERS, digest_of, type_of
from tickonce.policy.names import is_built_in
from tickonce.views import JobInfo

try:
    from prometheus_client import CONTENT_TYPE_LATEST, REGISTRY, CollectorRegistry, Counter, Histogram, generate_latest
    from prometheus_client.core import GaugeMetricFamily, Metric
    from prometheus_client.multiprocess import MultiProcessCollector
    from prometheus_client.registry import Collector
except ImportError as error:
    raise ConfigurationError("Metrics need prometheus-client. Run: pip install 'tickonce[prometheus]'") from error

__all__ = ["ClusterCollector", "instrument", "render"]

# Prometheus gives every series a `job` of its own, and Kubernetes a `namespace`.
_CLUSTER: Final = ("scheduler",)
_JOB: Final = (*_CLUSTER, "job_name")
_BUCKETS: Final = (0.01, 0.05, 0.25, 1, 5, 15, 60, 300, 900, 3600, 14_400)

_JOB_GAUGES: Final[dict[str, tuple[str, Callable[[JobInfo], float | datetime | None]]]] = {
    "last_success_timestamp_seconds": ("When the job's last successful run ended.", lambda job: job.last_success_at),
    "next_due_timestamp_seconds": ("When the job next has work.", lambda job: job.next_at),
    "running": ("Runs of the job under way.", lambda job: job.running),
    "paused": ("Whether the job is paused.", lambda job: job.paused_at is not None),
    "workers": ("Live workers that claim the job.", lambda job: job.workers),
}

logger = logging.getLogger("tickonce")


def instrument(scheduler: Scheduler, registry: CollectorRegistry | None = None) -> None:
    """Count this process's runs, and add the cluster's gauges, in a registry (by default, the global one)."""
    registry = REGISTRY if registry is None else registry
    if registry not in _by_registry:
        _by_registry[registry] = _Metrics(registry)
    metrics = _by_registry[registry]
    metrics.cluster.add(scheduler)
    if metrics not in _by_scheduler.setdefault(scheduler, []):
        # In multiprocess mode every registry's counters write to the same files.
        if not (_by_scheduler[scheduler] and _is_multiprocess()):
            metrics.count(scheduler)
        _by_scheduler[scheduler].append(metrics)


def render(scheduler: Scheduler) -> tuple[bytes, str]:
    """Return the body and content type of a scrape. It needs no worker, and says so if the store is down."""
    registry = CollectorRegistry()
    registry.register(ClusterCollector(scheduler))
    if _is_multiprocess():
        registry.register(_OursFromEveryProcess())
    elif instrumented := _by_scheduler.get(scheduler):
        for metric in instrumented[0].of_process:
            registry.register(metric)
    return generate_latest(registry), CONTENT_TYPE_LATEST


class ClusterCollector(Collector):
    """The gauges alone, for a registry that is made anew at each scrape. Every process gives the same values."""

    def __init__(self, *schedulers: Scheduler) -> None:
        self._schedulers = {scheduler.namespace: scheduler for scheduler in schedulers}

    def add(self, scheduler: Scheduler) -> None:
        """Also read this scheduler, in place of any earlier one with its namespace."""
        self._schedulers = self._schedulers | {scheduler.namespace: scheduler}

    def describe(self) -> Iterable[Metric]:
        """Name the gauges, so that registering does no I/O."""
        return _Gauges().all

    def collect(self) -> Iterable[Metric]:
        """Read the store."""
        gauges = _Gauges()
        for scheduler in self._schedulers.values():
            gauges.read(scheduler)
        return gauges.all


class _Gauges:
    """The samples of one scrape."""

    def __init__(self) -> None:
        self.all: list[Metric] = []
        self._up = self._family("store_up", "Whether this scrape could read the store.", _CLUSTER)
        self._workers = self._family("workers", "Live workers.", _CLUSTER)
        self._jobs = self._family("jobs", "Stored jobs.", _CLUSTER)
        self._problems = self._family("problems", "Ticks or schedules that have a problem.", (*_JOB, "kind"))
        self._causes = self._family("failed_ticks", "Unresolved failures, by cause.", (*_JOB, "kind", "error", "cause"))
        self._of_jobs = [(self._family(f"job_{name}", text, _JOB), read) for name, (text, read) in _JOB_GAUGES.items()]

    def _family(self, name: str, text: str, labels: tuple[str, ...]) -> GaugeMetricFamily:
        self.all.append(family := GaugeMetricFamily(f"tickonce_{name}", text, labels=labels))
        return family

    def read(self, scheduler: Scheduler) -> None:
        namespace = scheduler.namespace
        try:
            # `jobs` leaves out the built-in ones, and a failing webhook is what this should not miss.
            jobs, problems, workers = scheduler.jobs(), scheduler.problems(), scheduler.workers()
        except TickonceError as error:
            logger.warning("Could not read the store for metrics: %s", error)
            self._up.add_metric([namespace], 0)
            return
        self._up.add_metric([namespace], 1)
        self._workers.add_metric([namespace], len(workers))
        self._jobs.add_metric([namespace], len(jobs))
        totals = defaultdict[tuple[str, ...], int](int)
        for problem in problems:
            totals[namespace, problem.job, problem.kind] += problem.count
            if problem.cause is not None:
                self._causes.add_metric(
                    [namespace, problem.job, problem.kind, *_labels_of(problem.cause)], problem.count
                )
        for labels, count in totals.items():
            self._problems.add_metric(labels, count)
        for family, read in self._of_jobs:
            for job in jobs:
                if (value := read(job)) is not None:
                    number = value.timestamp() if isinstance(value, datetime) else float(value)
                    family.add_metric([namespace, job.name], number)


class _Metrics:
    """What one registry holds, for any number of schedulers."""

    def __init__(self, registry: CollectorRegistry) -> None:
        self._runs = _counter("runs", "Runs that ended.", (*_JOB, "status"))
        self._skipped = _counter("skipped_ticks", "Ticks that were not run.", (*_JOB, "reason"))
        self._errors = _counter("scheduler_errors", "Faults outside runs, such as store errors.", _CLUSTER)
        self._duration = _histogram("run_duration_seconds", "How long runs took.")
        self._lateness = _histogram("run_lateness_seconds", "From a tick's due time to its first start.")
        self.of_process = (self._runs, self._skipped, self._errors, self._duration, self._lateness)
        self.cluster = ClusterCollector()
        registry.register(self.cluster)
        if not _is_multiprocess():  # where a MultiProcessCollector reports them, summed over the processes
            for metric in self.of_process:
                registry.register(metric)

    def count(self, scheduler: Scheduler) -> None:
        namespace = scheduler.namespace
        errors = self._errors.labels(namespace)
        for job in list(scheduler.core.registry.jobs):
            if not is_built_in(job):
                for status in ("succeeded", "failed", "timed_out"):  # increase() misses a series' first value
                    self._runs.labels(namespace, job, status)

        @scheduler.on(RunFinished)
        def count_run(event: RunFinished) -> None:
            run = event.run
            if run.duration is not None:
                self._duration.labels(namespace, run.job).observe(run.duration.total_seconds())
            if run.lateness is not None:
                self._lateness.labels(namespace, run.job).observe(run.lateness.total_seconds())
            self._runs.labels(namespace, run.job, run.status).inc()

        @scheduler.on(RunSkipped)
        def count_skip(event: RunSkipped) -> None:
            self._skipped.labels(namespace, event.run.job, event.run.reason).inc(event.run.ticks)

        @scheduler.on(SchedulerError)
        def count_error(event: SchedulerError) -> None:
            errors.inc()


class _OursFromEveryProcess(Collector):
    """The app's other metrics share the multiprocess directory, and are not ours to publish."""

    def collect(self) -> Iterator[Metric]:
        everything = MultiProcessCollector(None).collect()  # type: ignore[no-untyped-call]
        return (metric for metric in everything if metric.name.startswith("tickonce_"))


_by_registry: WeakKeyDictionary[CollectorRegistry, _Metrics] = WeakKeyDictionary()
_by_scheduler: WeakKeyDictionary[Scheduler, list[_Metrics]] = WeakKeyDictionary()


def _labels_of(cause: str) -> tuple[str, str]:
    """The exception's type and a digest. Metrics may be served with no token, so no message goes into them."""
    return "" if cause == OTHERS else type_of(cause).removesuffix(": "), digest_of(cause)


def _counter(name: str, text: str, labels: tuple[str, ...]) -> Counter:
    return Counter(f"tickonce_{name}", text, labels, registry=None)


def _histogram(name: str, text: str) -> Histogram:
    return Histogram(f"tickonce_{name}", text, _JOB, buckets=_BUCKETS, registry=None)


def _is_multiprocess() -> bool:
    return "PROMETHEUS_MULTIPROC_DIR" in os.environ
