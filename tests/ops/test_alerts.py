"""The webhook, the heartbeat and pings, against a server on loopback."""

import base64
import logging
import socket
import traceback

import pytest

from tests.support.endpoint import SECRET
from tests.support.operations import kinds, run_now, switchable, wait_for_problems
from tests.support.waiting import wait_until
from tickonce import InvalidValue, RunFinished
from tickonce.contrib.alerts import EndpointError, heartbeat, notifier, pinger, pings, webhook
from tickonce.contrib.alerts.endpoint import Endpoint

WEBHOOK = "tickonce:webhook"

NOTIFIES = """
import os, sys
from tickonce import Scheduler
from tickonce.contrib.alerts import webhook
scheduler = Scheduler(namespace=os.environ["TICKONCE_NAMESPACE"], lease="1s", poll="50ms")
scheduler.job("report")(lambda: 1 / 0).once()
webhook(scheduler, sys.argv[1])
scheduler.run()
"""

EXITS_AFTER_ONE_RUN = """
import sys
from tickonce import Scheduler
from tickonce.contrib.alerts import pings
scheduler = Scheduler()
job = scheduler.job("last")(lambda: scheduler.shutdown())
pings(job, sys.argv[1])
job.once()
scheduler.run()
"""


def test_the_webhook_posts_once_per_cluster_with_text_escaped(make, endpoint, namespace):
    workers = [make(), make()]
    for worker in workers:
        switchable(worker, "a&b").broken = "<!channel> café"
        webhook(worker, endpoint.url)
        worker.start()
    failed = run_now(workers[0], "a&b")
    wait_until(lambda: endpoint.messages, "the message")
    run_now(workers[0], WEBHOOK)
    [message] = endpoint.messages
    assert message["text"] == (
        f"[{namespace}] Problem: a&amp;b is failing. The last tick failed: RuntimeError: &lt;!channel&gt; café. "
        f"Run: {failed.id.replace('&', '&amp;')}"
    )
    assert (message["mrkdwn"], message["namespace"]) == (False, namespace)
    [event] = message["events"]
    assert (event["event"], event["job"], event["kind"], event["run_id"]) == ("raised", "a&b", "failing", failed.id)
    assert endpoint.requests[0].headers["Content-Type"].startswith("application/json")


def test_messages_outlast_an_endpoint_that_is_down_and_keep_their_order(make, endpoint, caplog):
    caplog.set_level(logging.DEBUG)
    endpoint.status = 503
    scheduler = make()
    job = switchable(scheduler, "report")
    webhook(scheduler, endpoint.url)
    scheduler.start()
    run_now(scheduler, "report")
    refused = run_now(scheduler, WEBHOOK)
    job.broken = False
    run_now(scheduler, "report")
    run_now(scheduler, WEBHOOK)
    assert refused.error.endswith("The webhook answered with status 503.")
    assert SECRET not in f"{caplog.text} {scheduler.history(WEBHOOK)} {scheduler[WEBHOOK].get()}"
    endpoint.status = 200
    run_now(scheduler, WEBHOOK)
    assert endpoint.events == [("raised", "report", "failing"), ("cleared", "report", "failing")]


def test_a_message_outlasts_its_worker(make, endpoint, spawn, sqlite_url):
    endpoint.status = 503
    endpoint.answering.clear()
    process = spawn("-c", NOTIFIES, endpoint.url)
    wait_until(lambda: endpoint.requests, "the first try")
    process.kill()
    process.wait()
    endpoint.status = 200
    endpoint.answering.set()
    survivor = make(sqlite_url)
    switchable(survivor, "report")
    webhook(survivor, endpoint.url)
    survivor.start()
    assert wait_until(lambda: endpoint.events, "the message") == [("raised", "report", "failing")]


def test_a_flood_comes_in_batches_even_through_a_small_outbox(make, endpoint, monkeypatch):
    monkeypatch.setattr(notifier, "MAX_OUTBOX_BYTES", 6000)
    scheduler, names = make(), [f"job-{number:02}" for number in range(50)]
    for name in names:
        switchable(scheduler, name).once()
    scheduler.start()
    wait_until(lambda: len(kinds(scheduler)) == 50, "every job to fail")
    webhook(scheduler, endpoint.url)
    run_now(scheduler, WEBHOOK)
    assert endpoint.events == [("raised", name, "failing") for name in names]
    assert [len(message["events"]) for message in endpoint.messages] == [20, 20, 10]


def test_each_named_webhook_hears_for_itself(make, endpoint):
    scheduler = make()
    switchable(scheduler, "report").once()
    webhook(scheduler, endpoint.url)
    with pytest.raises(InvalidValue, match="its own name"):
        webhook(scheduler, endpoint.url)
    webhook(scheduler, f"{endpoint.url}/pager", name="pager")
    scheduler.start()
    wait_until(lambda: sorted(endpoint.suffixes) == ["", "/pager"], "both messages")


def test_the_heartbeat_pings_once_per_tick_even_when_all_is_paused(make, endpoint, clock):
    workers = [make(lease="1d"), make(lease="1d")]
    for worker in workers:
        heartbeat(worker, endpoint.url, every="1h")
        worker.start()
    workers[0].pause_all()
    for ticks in (1, 2):
        clock.jump(3600)
        wait_until(lambda: len(workers[0].history("tickonce:heartbeat", status="succeeded")) == ticks, "a ping")  # noqa: B023
    assert endpoint.suffixes == ["", ""]


def test_a_heartbeat_that_keeps_failing_is_a_problem(make, endpoint):
    endpoint.status = 404
    scheduler = make()
    heartbeat(scheduler, endpoint.url, every="100ms")
    scheduler.start()
    [problem] = wait_for_problems(scheduler, ("tickonce:heartbeat", "failing"))
    assert problem.message.endswith("The heartbeat endpoint answered with status 404.")


def test_pings_pair_each_start_with_its_end(make, endpoint):
    scheduler = make()
    job = switchable(scheduler, "report", retries=1, backoff=0, when=lambda: job.broken != "skip")
    pings(job, f"{endpoint.url}/?create=1")
    scheduler.start()
    job.trigger()
    wait_for_problems(scheduler, ("report", "failing"))
    for job.broken in (False, "skip"):
        run_now(scheduler, "report")
    wait_until(lambda: len(endpoint.requests) == 8, "eight pings")
    attempts = {}  # one may start while the end of the one before is still being reported
    for request, suffix in zip(endpoint.requests, endpoint.suffixes, strict=True):
        attempts.setdefault(request.query["rid"][0], []).append(suffix)
    assert list(attempts.values()) == [["/start", "/log"], ["/start", "/fail"], ["/start", "/"], ["/start", "/"]]
    assert [suffix for suffix in endpoint.suffixes if suffix != "/start"] == ["/log", "/fail", "/", "/"]
    assert all(request.query["create"] == ["1"] for request in endpoint.requests)


def test_a_hanging_ping_endpoint_holds_up_nothing_and_gets_the_newest(make, endpoint, monkeypatch, caplog):
    monkeypatch.setattr(pinger, "MAX_WAITING", 4)
    endpoint.answering.clear()
    scheduler, finished = make(), []
    job = scheduler.job("report")(lambda: None)
    pings(job, endpoint.url, timeout="10m")
    scheduler.on(RunFinished)(finished.append)
    scheduler.start()
    run_now(scheduler, "report")
    wait_until(lambda: endpoint.requests, "the first ping")
    runs = [run_now(scheduler, "report") for _ in range(5)]
    assert scheduler.shutdown()
    assert len(finished) == 6
    endpoint.answering.set()
    wait_until(lambda: len(endpoint.requests) == 5, "the pings that were kept")
    assert endpoint.requests[-1].body == f"{runs[-1].id} attempt 1: succeeded"
    assert "Dropped 7 ping(s)" in caplog.text


def test_a_refused_ping_is_tried_again_and_then_logged(make, endpoint, monkeypatch, caplog):
    monkeypatch.setattr(pinger, "RETRY_AFTER", (0,))
    endpoint.status = 500
    scheduler = make()
    pings(scheduler.job("report")(lambda: None), endpoint.url)
    scheduler.start()
    assert run_now(scheduler, "report").status == "succeeded"
    wait_until(lambda: caplog.text.count("Gave up") == 2, "both pings to be given up")
    assert endpoint.suffixes == ["/start", "/start", "", ""]
    assert SECRET not in caplog.text


def test_a_ping_waits_for_retry_after(make, endpoint, monkeypatch):
    monkeypatch.setattr(pinger, "sleep", (pauses := []).append)
    endpoint.status, endpoint.retry_after = lambda request: 200 if endpoint.requests else 429, "30"
    scheduler = make()
    pings(scheduler.job("report")(lambda: None), endpoint.url)
    scheduler.start()
    run_now(scheduler, "report")
    wait_until(lambda: endpoint.suffixes == ["/start", "/start", ""], "the pings")
    assert pauses == [30]


def test_a_heartbeat_that_is_told_to_wait_is_not_retried(make, endpoint):
    endpoint.status, endpoint.retry_after = 429, "30"
    scheduler = make()
    heartbeat(scheduler, endpoint.url, every="1d")
    scheduler.start()
    run_now(scheduler, "tickonce:heartbeat")
    assert {run.attempt for run in scheduler.history("tickonce:heartbeat")} == {1}
    assert scheduler["tickonce:heartbeat"].get().queued_count == 0


def test_the_last_ping_is_sent_before_the_process_exits(endpoint, spawn):
    assert spawn("-c", EXITS_AFTER_ONE_RUN, endpoint.url, TICKONCE_NAMESPACE="default").wait(60) == 0
    assert endpoint.suffixes == ["/start", ""]


def failure_of(url, timeout=30):
    with pytest.raises(EndpointError) as caught:
        Endpoint(url, "webhook", timeout).post(b"")
    assert SECRET not in "".join(traceback.format_exception(caught.value))
    assert caught.value.__context__ is None
    return str(caught.value)


def test_faults_are_named_without_the_url(endpoint):
    endpoint.status = 302
    assert failure_of(endpoint.url) == "The webhook answered with status 302."
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        assert "refused" in failure_of(f"http://127.0.0.1:{deaf.getsockname()[1]}/{SECRET}")
    endpoint.answering.clear()
    assert failure_of(endpoint.url, "50ms") == "The webhook did not answer within 50ms."


def test_a_login_in_the_url_becomes_a_header(endpoint):
    Endpoint(endpoint.url.replace("//", "//ops:p%40ss@") + "\n", "webhook", 30).post(b"")
    assert endpoint.requests[0].headers["Authorization"] == f"Basic {base64.b64encode(b'ops:p@ss').decode()}"


@pytest.mark.parametrize("url", ["", None, SECRET, f"ftp://h/{SECRET}", f"http://h:{SECRET}/", f"http://h/{SECRET} x"])
def test_a_bad_url_is_refused_at_once_and_not_shown(make, url):
    with pytest.raises(InvalidValue, match="The URL of the webhook") as caught:
        webhook(make(), url)
    assert SECRET not in "".join(traceback.format_exception(caught.value))
