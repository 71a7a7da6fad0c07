"""A webhook for problems. Its messages wait in the store, in order, until the endpoint has taken them."""

from collections import deque
from functools import partial
from html import escape
from typing import Any, Final

from msgspec import json, to_builtins

from tickonce.api.scheduler import Scheduler
from tickonce.contrib.alerts.endpoint import Endpoint
from tickonce.errors import InvalidValue
from tickonce.events import ProblemRaised
from tickonce.policy.rules import Rules
from tickonce.run import Run
from tickonce.upkeep.announced import Announced, News
from tickonce.upkeep.problems import watching_job
from tickonce.values.checks import check_text
from tickonce.values.times import Duration

NAME: Final = "tickonce:webhook"
EVENTS_PER_MESSAGE: Final = 20
MAX_OUTBOX_BYTES: Final = 64_000
"""Changes that find the outbox full are taken up once it has room."""

_RULES: Final = Rules(retries=3, backoff=(1000, 3000, 10_000), timeout=300_000)

_Event = dict[str, Any]


def webhook(scheduler: Scheduler, url: str, *, name: str = "", timeout: Duration = 10) -> None:
    """POST problems to a URL as they are raised and cleared, once per cluster, as JSON that Slack also accepts.

    A message is tried until the endpoint takes it. Give each further webhook of a scheduler a `name`.
    """
    job = f"{NAME}:{check_text(name, 'The webhook name', 100)}" if name else NAME
    if job in scheduler.core.registry.jobs:
        raise InvalidValue(f'The scheduler already has the webhook {job!r}. Give this one its own name="...".')
    handler = partial(_notify, scheduler, Endpoint(url, "webhook", timeout))
    scheduler.core.register(watching_job(job, handler, scheduler.core.settings, "Posts problems to a webhook.", _RULES))


def _notify(scheduler: Scheduler, endpoint: Endpoint, run: Run) -> None:
    state = run.state or {}
    raised = Announced(state.get("raised"))
    outbox: list[_Event] = state.get("outbox", [])
    changes = deque(raised.news(scheduler.core.namespace, lambda job: job != run.job))
    while changes or outbox:
        size = len(json.encode(outbox))
        while changes and size < MAX_OUTBOX_BYTES:
            raised.note(changes[0])
            outbox.append(_as_json(changes.popleft()))
            size += len(json.encode(outbox[-1])) + 1
        packed = raised.pack()
        run.save({"raised": packed, "outbox": outbox})
        if run.stopping:
            return
        run.check()
        endpoint.post(_message(scheduler.namespace, outbox[:EVENTS_PER_MESSAGE]), "application/json")
        del outbox[:EVENTS_PER_MESSAGE]
        run.save({"raised": packed, "outbox": outbox})


def _as_json(news: News) -> _Event:
    return {"event": "raised" if isinstance(news, ProblemRaised) else "cleared", **to_builtins(news.problem)}


def _message(namespace: str, events: list[_Event]) -> bytes:
    text = "\n".join(f"[{namespace}] {_sentence(event)}" for event in events)
    # Slack reads <...> as a mention or a link, and with mrkdwn, * and _ as emphasis.
    return json.encode({"text": escape(text, quote=False), "mrkdwn": False, "namespace": namespace, "events": events})


def _sentence(event: _Event) -> str:
    if event["event"] == "cleared":
        return f"Cleared: {event['job']} is no longer {event['kind']}."
    scope = f" ({event['count']} schedules)" if event["count"] > 1 else ""
    run = f" Run: {event['run_id']}" if event["run_id"] else ""
    return f"Problem: {event['job']} is {event['kind']}{scope}. {' '.join(event['message'].split())}{run}"
