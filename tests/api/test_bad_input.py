"""Bad input raises a `ValueError` that names the fault, where it is given, and nothing is stored."""

from datetime import datetime, timedelta

import pytest

from tests.support.inprocess import HOURLY, hour
from tickonce import InvalidValue, Jobs, Retention, RunFailed, Scheduler, TickonceError, at, cron, every

NAIVE = datetime(2030, 1, 1)
ARGS = {"tenant": "acme"}


def digest(tenant: str, count: int = 0, extra=None): ...


def generator():
    yield


def cases(*rows):
    """Each row ends with words that the message must hold, which also name the case."""
    return [pytest.param(*row, id=f"{number} {row[-1]}") for number, row in enumerate(rows)]


def refused(call, words):
    with pytest.raises(ValueError) as caught:
        call()
    assert isinstance(caught.value, TickonceError)
    assert words in str(caught.value)
    assert len(str(caught.value)) < 600


@pytest.mark.parametrize(
    ("settings", "words"),
    cases(
        ({"store": "oracle://localhost/app"}, "oracle"),
        ({"store": 5}, "int"),
        ({"namespace": ""}, "namespace"),
        ({"namespace": "n" * 101}, "100 bytes"),
        ({"tz": "Europe/Pariss"}, "Europe/Paris"),
        ({"lease": 0}, "lease"),
        ({"lease": "10ms"}, "100ms"),
        ({"concurrency": 0}, "concurrency=0"),
        ({"threads": True}, "threads=True"),
        ({"batch_size": 1.5}, "batch_size=1.5"),
        ({"poll": -1}, "negative"),
        ({"worker_id": "a\nb"}, "control character"),
        ({"retention": 0}, "retention=0"),
        ({"retention": None}, "retention"),
        ({"auto_clear": "a week"}, "auto_clear"),
    ),
)
def test_settings(settings, words):
    refused(lambda: Scheduler(**settings), words)


@pytest.mark.parametrize(
    ("options", "words"),
    cases(
        ({"retires": 3}, "Did you mean 'retries'"),
        ({"missed": "lastest"}, "Did you mean 'latest'"),
        ({"missed": "x" * 10_000}, "missed"),
        ({"delivery": "exactly_once"}, "'at_most_once'"),
        ({"on_failure": None}, "'hold'"),
        ({"delivery": "at_most_once", "retries": 1}, "twice"),
        ({"retries": -1}, "retries=-1"),
        ({"retries": "3"}, "retries='3'"),
        ({"overlap": "no"}, "True or False"),
        ({"grace": "60"}, "unit"),
        ({"lookback": timedelta(days=-1)}, "negative"),
        ({"timeout": 0}, "timeout"),
        ({"timeout": float("inf")}, "timeout"),
        ({"spread": 1e12}, "100 years"),
        ({"backoff": []}, "backoff"),
        ({"backoff": ["1s", "later"]}, "'later'"),
        ({"max_per_worker": 0}, "max_per_worker=0"),
        ({"when": True}, "cannot be called"),
        ({"tags": [1]}, "tags"),
    ),
)
def test_options(options, words):
    refused(lambda: Scheduler().job("job", **options), words)
    refused(lambda: Scheduler().command("job", ["true"], **options), words)
    refused(lambda: Jobs(**options), words)


@pytest.mark.parametrize(
    ("call", "words"),
    cases(
        (lambda s: s.job(digest), '@scheduler.job("name"'),
        (lambda s: s.job(""), "empty"),
        (lambda s: s.job("é" * 101), "200 bytes"),
        (lambda s: s.job("tickonce:mine"), "reserved"),
        (lambda s: s.job("job")(digest), "already declared"),
        (lambda s: s.job("new", "0 9 * * *"), "cron("),
        (lambda s: s.job("new")(None), "cannot be called"),
        (lambda s: s.job("new")(generator), "yield"),
        (lambda s: s.job("new")(lambda a, /: None), "position"),
        (lambda s: (s.job("new", HOURLY)(digest), s.start()), "'tenant'"),
        (lambda s: s.command("new", "pg_dump app"), "list of words"),
        (lambda s: s.command("new", []), "list of words"),
        (lambda s: s.command("new", ["sleep", 1]), "list of words"),
        (lambda s: s.command("new", ["true"], env={"PORT": 80}), "'PORT'"),
        (lambda s: s.command("new", ["true"], env=["PORT=80"]), "env"),
        (lambda s: s.command("new", ["true"], cwd=5), "cwd"),
        (lambda s: s.command("new", ["true"], stdin=b"bytes"), "stdin"),
        (lambda s: s.command("new", ["true"]).once(args={"flag": 1}), "'flag'"),
        (lambda s: s.include([digest]), "Jobs"),
        (lambda s: s.around(digest), "yield"),
        (lambda s: s.on("failed"), "RunFailed"),
        (lambda s: s.on(RunFailed)("alert"), "'alert'"),
        (lambda s: s.start(only="jbo"), "Did you mean 'job'"),
        (lambda s: s.start(exclude=[3]), "exclude"),
        (lambda s: s.shutdown("soon"), "timeout"),
        (lambda s: s.set_timeout(print, 500, "t"), '"500ms"'),
        (lambda s: s.set_interval(print, 0.5, "t"), "seconds or milliseconds"),
        (lambda s: s.set_immediate(digest, "t"), "'tenant'"),
        (lambda s: s.history(key="k"), "Name the job"),
        (lambda s: s.history(status="faild"), "Did you mean 'failed'"),
        (lambda s: s.history(since=NAIVE), "no time zone"),
        (lambda s: s.history(limit=0), "limit=0"),
        (lambda s: s.history(limit=10**9), "100,000"),
        (lambda s: s.history(cursor="next"), "cursor"),
        (lambda s: s.schedules(cursor="next"), "cursor"),
        (lambda s: s.schedules(cursor=2), "cursor"),
        (lambda s: s.retry("42"), "not a run id"),
        (lambda s: s.abort("job@2030-01-01T00:00:00"), "not a run id"),
        (lambda s: s.pause_all(reason="r" * 501), "500 bytes"),
        (lambda s: s[7], "text"),
        (lambda s: Retention(failure_age="long"), "failure_age"),
    ),
)
def test_calls_on_a_scheduler(cluster, call, words):
    cluster.client.job("job")(digest)
    refused(lambda: call(cluster.client), words)
    assert cluster.store.lanes(cluster.namespace).wakes == {}


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


@pytest.mark.parametrize(
    ("call", "words"),
    cases(
        (lambda job: job.once(), "'tenant'"),
        (lambda job: job.trigger(), "'tenant'"),
        (lambda job: job.once(args={"tennant": "a"}), "Did you mean 'tenant'"),
        (lambda job: job.once(args={"tenant": 7}), "tenant=7"),
        (lambda job: job.once(args=ARGS | {"count": True}), "count=True"),
        (lambda job: job.once(args=["acme"]), "dict"),
        (lambda job: job.once(args=ARGS | {"run": 1}), "'run'"),
        (lambda job: job.once(args=ARGS | {"extra": object()}), "JSON"),
        (lambda job: job.once(args=ARGS | {"extra": [float("nan")]}), "nan"),
        (lambda job: job.once(args=ARGS | {"extra": nested(100_000)}), "JSON"),
        (lambda job: job.once(args={"tenant": "\ud800"}), "JSON"),
        (lambda job: job.once(args={"tenant": "x" * 262_144}), "262,144"),
        (lambda job: job.once(args=ARGS, at=NAIVE), "no time zone"),
        (lambda job: job.once(args=ARGS, at="tomorrow"), "not a datetime"),
        (lambda job: job.once(args=ARGS, at=hour(1), delay=1), "one of them"),
        (lambda job: job.once(args=ARGS, delay=-1), "negative"),
        (lambda job: job.once(args=ARGS, key=7), "str(value)"),
        (lambda job: job.once(args=ARGS, key="a\tb"), "control character"),
        (lambda job: job.once(args=ARGS, key="k" * 10_000_000), "1000 bytes"),
        (lambda job: job.once(args=ARGS, if_exists="ignore"), "'keep'"),
        (lambda job: job.schedule("1h", args=ARGS), "every("),
        (lambda job: job.schedule(cron("0 0 30 2 *"), args=ARGS), "0 0 30 2 *"),
        (lambda job: job.schedule(every(0), args=ARGS), "every"),
        (lambda job: job.schedule(at(NAIVE), args=ARGS), "no time zone"),
        (lambda job: job.schedule_many([HOURLY]), "dict"),
        (lambda job: job.schedule_many({"good": (HOURLY, ARGS), "bad": HOURLY}), "'bad'"),
        (lambda job: job.unschedule(None), "text"),
        (lambda job: job.backfill(hour(2), hour(1)), "Swap"),
        (lambda job: job.backfill(NAIVE, hour(1)), "no time zone"),
    ),
)
def test_calls_on_a_job(cluster, call, words):
    refused(lambda: call(cluster.client.job("job")(digest)), words)
    assert cluster.store.lanes(cluster.namespace).wakes == {}


@pytest.mark.parametrize(
    ("timetable", "words"), cases((cron("* * * * *"), "100,000"), (every("1m", from_finish=True), "trigger"))
)
def test_backfills_that_cannot_be_done(cluster, timetable, words):
    job = cluster.client["job"]
    job.schedule(timetable, key="k")
    refused(lambda: job.backfill(hour(-24 * 365), hour(0), "k"), words)
    assert job.get("k").backfill_left == 0


def test_a_timetable_for_a_handler_that_needs_args_is_refused_after_the_start_too(cluster):
    worker = cluster.start(cluster.scheduler())
    with pytest.raises(InvalidValue, match="'tenant'"):
        worker.job("job", HOURLY)(digest)


def test_the_largest_name_key_args_and_state_work_on_each_store(store_cluster):
    name, key, text = "é" * 100, "é" * 500, "x" * (262_144 - len('{"text":""}'))
    spy = store_cluster.spy(failures=1, then=lambda run: run.save(run.args))
    store_cluster.worker(spy, name=name, retries=1, backoff=0)[name].once(key=key, args={"text": text})
    assert store_cluster.statuses(2, name, key=key) == ["failed", "succeeded"]
    assert spy.runs[1].args == spy.runs[1].state == {"text": text}
