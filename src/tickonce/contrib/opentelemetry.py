"""An OpenTelemetry span for each run."""

import os
from collections.abc import Iterator
from typing import Final
from weakref import WeakKeyDictionary

from tickonce.api.scheduler import Scheduler
from tickonce.errors import ConfigurationError
from tickonce.registry.children import child, run_variables
from tickonce.registry.definitions import Around
from tickonce.run import Run
from tickonce.verdicts import Retry, verdict_in
from tickonce.version import VERSION

try:
    from opentelemetry import trace
    from opentelemetry.context import Context
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
except ImportError as error:
    raise ConfigurationError("Spans need opentelemetry-api. Run: pip install 'tickonce[opentelemetry]'") from error

__all__ = ["instrument"]

_W3C: Final = TraceContextTextMapPropagator()  # not the app's propagator, whose baggage may hold personal data
_tracers: WeakKeyDictionary[Scheduler, trace.Tracer] = WeakKeyDictionary()


def instrument(scheduler: Scheduler, tracer_provider: trace.TracerProvider | None = None) -> None:
    """Give each run a span, named after its job, that is current in its handler and in any later `around`.

    The span of a run that this scheduler's `once` has stored is linked to that call's.
    """
    if scheduler in _tracers:
        return
    tracer = _tracers[scheduler] = trace.get_tracer("tickonce", VERSION, tracer_provider)
    namespace, registry = scheduler.namespace, scheduler.core.registry

    def span_of(run: Run) -> Iterator[None]:
        attributes: dict[str, str | int] = {
            "tickonce.namespace": namespace,
            "tickonce.job": run.job,
            "tickonce.key": run.key,
            "tickonce.run_id": run.id,
            "tickonce.attempt": run.attempt,
            "tickonce.cause": run.cause,
            "tickonce.scheduled_at": run.scheduled_at.isoformat(),
            "tickonce.worker": run.worker,
        }
        links = [trace.Link(_span_at(run.traceparent).get_span_context())] if run.traceparent else []
        # An empty context, or every coroutine's run would join the trace in which the scheduler was started.
        span = tracer.start_span(run.job, Context(), trace.SpanKind.CONSUMER, attributes, links)
        with trace.use_span(span, end_on_exit=True, record_exception=False, set_status_on_exception=False):
            try:
                yield
            except BaseException as error:
                _note(span, error)
                raise

    # The span stays in the worker, where it is still exported if a child process is killed.
    registry.add_around(Around(span_of, (), stays=True))
    registry.add_around(Around(_handing_over, (), only=lambda job: job.pool in ("process", "command"), stays=True))
    registry.add_around(Around(_taking_over, (), only=lambda job: job.pool == "process"))
    scheduler.core.traceparent = _sampled_traceparent


def _note(span: trace.Span, error: BaseException) -> None:
    if isinstance(verdict_in(error), Retry):  # no failure
        span.set_attribute("tickonce.deferred", True)
        return
    span.set_attribute("error.type", type(error).__qualname__)
    span.set_status(trace.StatusCode.ERROR, type(error).__qualname__)
    if isinstance(error, Exception):  # and not a cancellation
        span.record_exception(error)


def _handing_over() -> Iterator[None]:
    """OpenTelemetry's convention for another process is the variable TRACEPARENT."""
    token = run_variables.set((*run_variables.get(), ("TRACEPARENT", _traceparent())))
    try:
        yield
    finally:
        run_variables.reset(token)


def _taking_over(run: Run) -> Iterator[None]:
    """A child cannot write to its worker's span. So if its imports have set tracing up, it gets one under that."""
    if child.script is None:  # under the harness
        yield
        return
    tracer = next(iter(_tracers.values()), None) or trace.get_tracer("tickonce", VERSION)
    with trace.use_span(parent := _span_at(os.environ["TRACEPARENT"])):
        own = tracer.start_span(f"{run.job} handler")
        current = own if own.is_recording() else parent
        with trace.use_span(current, end_on_exit=True, record_exception=False, set_status_on_exception=False):
            yield


def _sampled_traceparent() -> str:
    """A span that is not sampled is never exported, so a link to it would lead nowhere."""
    return _traceparent() if trace.get_current_span().get_span_context().trace_flags.sampled else ""


def _traceparent() -> str:
    _W3C.inject(headers := dict[str, str]())
    return headers.get("traceparent", "")


def _span_at(traceparent: str) -> trace.Span:
    return trace.get_current_span(_W3C.extract({"traceparent": traceparent}))
