"""An OpenTelemetry span for each run."""

from collections.abc import Iterator
from weakref import WeakSet

from tickonce.api.scheduler import Scheduler
from tickonce.errors import ConfigurationError
from tickonce.registry.definitions import Around
from tickonce.run import Run
from tickonce.verdicts import Retry
from tickonce.version import VERSION

try:
    from opentelemetry import trace
    from opentelemetry.context import Context
except ImportError as error:
    raise ConfigurationError("Spans need opentelemetry-api. Run: pip install 'tickonce[opentelemetry]'") from error

__all__ = ["instrument"]

_instrumented: WeakSet[Scheduler] = WeakSet()


def instrument(scheduler: Scheduler, tracer_provider: trace.TracerProvider | None = None) -> None:
    """Give each run a span, named after its job, that is current in its handler and in any later `around`."""
    if scheduler in _instrumented:
        return
    _instrumented.add(scheduler)
    tracer = trace.get_tracer("tickonce", VERSION, tracer_provider)
    namespace = scheduler.namespace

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
        # An empty context, or every coroutine's run would join the trace in which the scheduler was started.
        with tracer.start_as_current_span(run.job, Context(), trace.SpanKind.CONSUMER, attributes) as span:
            try:
                yield
            except Retry:  # no failure, and the run hears of it all the same
                span.set_attribute("tickonce.deferred", True)
            except BaseException as error:  # the tracer itself passes over a cancellation
                span.set_attribute("error.type", type(error).__qualname__)
                span.set_status(trace.StatusCode.ERROR, type(error).__qualname__)
                raise

    around = Around(span_of, ())
    around.may_stay = True
    scheduler.core.registry.add_around(around)
