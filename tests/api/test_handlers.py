"""What can be a handler, where it runs, and how it gets its args."""

import asyncio
import contextvars
import enum
import functools
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from uuid import UUID

import pydantic
import pytest

from tests.support.inprocess import HOURLY, hour


def plain(done):
    done()


async def coroutine(done):
    await asyncio.sleep(0.002)
    done()


class Plain:
    def __init__(self, done):
        self.done = done

    def __call__(self):
        self.done()

    async def method(self):
        await coroutine(self.done)


class Async(Plain):
    async def __call__(self):
        await coroutine(self.done)


class Awaitable(Plain):
    def __await__(self):
        return coroutine(self.done).__await__()


def wrapped(done):
    @functools.wraps(Plain(done).method)
    def wrapper():
        return coroutine(done)

    return wrapper


def returns_a_task(done):
    async def handler():
        return asyncio.create_task(coroutine(done))

    return handler


def returns_a_future(done):
    def handler():
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(done)

    return handler


SHAPES = {
    "partial": lambda done: functools.partial(plain, done),
    "async partial": lambda done: functools.partial(coroutine, done=done),
    "object": Plain,
    "async object": Async,
    "async method": lambda done: Plain(done).method,
    "def around an async def": wrapped,
    "returns a coroutine": lambda done: lambda: coroutine(done),
    "returns an awaitable": lambda done: lambda: Awaitable(done),
    "returns a task": returns_a_task,
    "returns a future": returns_a_future,
}


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_every_shape_of_handler_is_run_to_its_end(cluster, shape):
    calls = []

    def done():
        calls.append(1)
        if len(calls) == 1:
            raise RuntimeError("reached the end")

    cluster.worker(shape(done), retries=1, backoff=0)["job"].once()
    failed, succeeded = cluster.ended(2)
    assert failed.error.endswith("reached the end")
    assert (succeeded.status, len(calls)) == ("succeeded", 2)


def test_a_returned_generator_is_not_called_a_success(cluster):
    cluster.worker(lambda: (step for step in range(3)))["job"].once()
    assert "generator" in cluster.ended(1)[0].error


def test_a_job_is_still_its_plain_function(cluster):
    @cluster.client.job("add", HOURLY)
    def add(a=0, b=0):
        """Add two numbers."""
        return a + b

    assert (add(1, b=2), add.__name__, add.__doc__, add.name) == (3, "add", "Add two numbers.", "add")
    assert asyncio.run(cluster.client.job("sleep")(asyncio.sleep)(0, "woke")) == "woke"
    assert cluster.client.history() == []


def test_a_coroutine_runs_on_the_apps_loop_and_a_def_on_another_thread(cluster):
    worker, places = cluster.scheduler(), {}

    @worker.job("job")
    async def on_loop():
        places["loop"] = asyncio.get_running_loop()

    @worker.job("plain")
    def on_thread():
        places["thread"] = threading.current_thread()

    async def app():
        async with worker:
            for job in (on_loop, on_thread):
                await job.once.aio()
                await asyncio.to_thread(cluster.ended, 1, job.name)
        assert places["loop"] is asyncio.get_running_loop()

    asyncio.run(app())
    assert places["thread"] is not threading.current_thread()


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_one_runs_context_variables_never_reach_the_next(cluster, kind):
    tenant, seen = contextvars.ContextVar("tenant", default=None), []

    def note(run):
        seen.append(tenant.get())
        tenant.set(run.key)

    async def note_async(run):
        note(run)

    job = cluster.worker(note if kind == "def" else note_async)["job"]
    for number in (1, 2, 3):
        job.once()
        cluster.ended(number)
    assert seen == [None] * 3


class Plan(enum.Enum):
    PRO = "pro"


@dataclass
class Line:
    price: Decimal
    due: date


class Invoice(pydantic.BaseModel):
    number: int = pydantic.Field(gt=0, alias="no")
    issued: datetime


@dataclass
class Order:
    invoice: Invoice
    lines: list[Line]


INVOICE = Invoice(no=7, issued=hour(0))
LINE = Line(Decimal("19.90"), date(2030, 2, 1))


@pytest.mark.parametrize(
    ("annotation", "given", "expected"),
    [
        (datetime, hour(3), hour(3)),
        (datetime, "2030-01-07T03:00:00Z", hour(3)),
        (timedelta, timedelta(hours=1), timedelta(hours=1)),
        (UUID, UUID(int=5), UUID(int=5)),
        (Plan, "pro", Plan.PRO),
        (float, 2, 2.0),
        (int, 2**70, 2**70),
        (bytes, b"\0\xff", b"\0\xff"),
        (set[int], {1, 2}, {1, 2}),
        (dict[int, date], {1: date(2030, 1, 1)}, {1: date(2030, 1, 1)}),
        (Line, LINE, LINE),
        ("Line", {"price": "19.90", "due": "2030-02-01"}, LINE),
        (Invoice, INVOICE, INVOICE),
        (Invoice | None, None, None),
        (list[Invoice], [INVOICE], [INVOICE]),
        (Order, Order(INVOICE, [LINE]), Order(INVOICE, [LINE])),
        ("ImportedOnlyForTypeCheckers", {"a": 1}, {"a": 1}),
    ],
    ids=lambda value: str(value)[:24],
)
def test_args_arrive_as_their_annotated_types(cluster, annotation, given, expected):
    received = []

    def handler(value: annotation):
        received.append(value)

    cluster.worker(handler)["job"].once(args={"value": given})
    assert cluster.statuses(1) == ["succeeded"]
    assert (received, type(received[0])) == ([expected], type(expected))


def test_a_model_that_refuses_its_data_does_so_when_it_is_scheduled(cluster):
    @cluster.client.job("job")
    def bill(invoice: Invoice): ...

    with pytest.raises(ValueError, match="greater than 0"):
        bill.once(args={"invoice": {"no": 0, "issued": hour(0)}})
    assert cluster.client.schedules() == []


def test_text_stays_text_on_each_store(store_cluster):
    name, text = "a/b%2F@c '\"; --", "\0 \\u0000 '; DROP TABLE x; {$ne: 1} %s \U0001f600"

    def handler(run, text):
        run.save(text)
        raise RuntimeError(text)

    job = store_cluster.worker(handler, name=name)[name]
    job.schedule(HOURLY, key="$k.*_%", args={"text": text})
    job.pause("$k.*_%")
    run_id = job.trigger("$k.*_%")
    (row,) = store_cluster.ended(1, name)
    assert store_cluster.client.attempts(run_id) == [row]
    assert row.args["text"] == job.get("$k.*_%").state == text
    assert row.error.endswith(text)
