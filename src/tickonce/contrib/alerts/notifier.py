"""A webhook for problems. Its alerts wait in the store, in order, until the endpoint has taken them."""

import logging
from collections import deque
from datetime import UTC
from functools import partial
from math import ceil
from typing import Any, Final

from msgspec import Struct, convert, json, to_builtins

from tickonce.api.scheduler import Scheduler
from tickonce.contrib.alerts.alert import Alert
from tickonce.contrib.alerts.delivery import send_some
from tickonce.contrib.alerts.endpoint import Endpoint, EndpointError
from tickonce.contrib.alerts.formats import Format, Formatter, Service, choose_format
from tickonce.errors import InvalidValue
from tickonce.events import ProblemRaised
from tickonce.policy.rules import Rules
from tickonce.run import Run
from tickonce.upkeep.announced import Announced, News
from tickonce.upkeep.problems import watching_job
from tickonce.values.checks import check_text
from tickonce.values.times import Duration, from_ms
from tickonce.verdicts import Fail, Retry

NAME: Final = "tickonce:webhook"
MAX_OUTBOX_BYTES: Final = 64_000
"""Changes that find the outbox full are taken up once it has room."""

_RULES: Final = Rules(retries=3, backoff=(1000, 3000, 10_000), timeout=300_000)

_Event = dict[str, Any]

logger = logging.getLogger("tickonce")


def webhook(
    scheduler: Scheduler,
    url: str,
    *,
    format: Service | Formatter | None = None,
    routing_key: str | None = None,
    name: str = "",
    timeout: Duration = 10,
) -> None:
    """POST problems to a URL as they are raised and cleared, once per cluster.

    Args:
        scheduler: Whose problems.
        url: Where to. It never reaches the store, a log or an error.
        format: "slack", "discord", "teams", "pagerduty" or "json"; by default, as the URL suggests. Or a function
            from an `Alert` to its body: text, a value to send as JSON, or None to send nothing.
        routing_key: PagerDuty's integration key.
        name: Tells each further webhook of a scheduler from the first.
        timeout: For each request.
    """
    job = f"{NAME}:{check_text(name, 'The webhook name', 100)}" if name else NAME
    if job in scheduler.core.registry.jobs:
        raise InvalidValue(f'The scheduler already has the webhook {job!r}. Give this one its own name="...".')
    handler = partial(_notify, scheduler, Endpoint(url, "webhook", timeout), choose_format(url, format, routing_key))
    scheduler.core.register(watching_job(job, handler, scheduler.core.settings, "Posts problems to a webhook.", _RULES))


class _Wait(Struct):
    """The endpoint has answered with a `Retry-After`. It is stored, as the next run may be on another worker."""

    until: int
    failure: str | None
    """Set if it had taken nothing since the wait before. A single wait is no failure."""


def _notify(scheduler: Scheduler, endpoint: Endpoint, format: Format, run: Run) -> None:
    state, namespace = run.state or {}, scheduler.core.namespace
    raised = Announced(state.get("raised"))
    outbox: list[_Event] = state.get("outbox", [])
    wait: _Wait | None = convert(state.get("wait"), _Wait | None)
    changes = deque(raised.news(namespace, lambda job: job != run.job))
    failure = None
    while changes or outbox:
        size = len(json.encode(outbox))
        while changes and size < MAX_OUTBOX_BYTES:
            raised.note(changes[0])
            outbox.append(_as_json(changes.popleft()))
            size += len(json.encode(outbox[-1])) + 1
        state = {"raised": raised.pack(), "outbox": outbox}
        run.save(state | {"wait": wait})
        if run.stopping:
            break
        if wait is not None and namespace.now(ask=True) < wait.until:
            failure = wait.failure
            break
        run.check()
        alerts = [convert({"namespace": scheduler.namespace} | event, Alert) for event in outbox]
        try:
            done, dropped = send_some(endpoint, format, alerts)
        except EndpointError as error:
            if error.retry_after is None:
                raise
            wait = _Wait(namespace.now() + ceil(1000 * error.retry_after), str(error) if wait else None)
            run.save(state | {"wait": wait})
            raise Fail(wait.failure) if wait.failure else Retry(from_ms(wait.until, UTC)) from None
        del outbox[:done]
        wait = None
        run.save(state)
        for reason in dropped:
            logger.error("%s", reason, extra={"job": run.job})
            failure = failure or reason
    if failure:
        raise Fail(failure)


def _as_json(news: News) -> _Event:
    return {"event": "raised" if isinstance(news, ProblemRaised) else "cleared", **to_builtins(news.problem)}
