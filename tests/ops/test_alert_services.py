"""The webhook's bodies and its handling of refusals, against stand-ins on loopback."""

import json
import logging
import traceback
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

from tests.support.endpoint import SECRET
from tests.support.operations import kinds, run_now, switchable
from tests.support.services import ROUTING_KEY, Discord, PagerDuty, Slack, Teams
from tests.support.waiting import wait_until
from tickonce import InvalidValue
from tickonce.contrib.alerts import Alert, webhook
from tickonce.contrib.alerts.formats import choose_format

WEBHOOK = "tickonce:webhook"
SERVICES = {"slack": Slack, "discord": Discord, "teams": Teams, "pagerduty": PagerDuty}
NOISY = "<!channel> <@123> @everyone <at>ann@example.com</at> ``` *a* __b__ [c](d) & é"


def connect(scheduler, endpoint, format):
    endpoint.status = service = SERVICES[format]()
    webhook(scheduler, endpoint.url, format=format, routing_key=ROUTING_KEY if format == "pagerduty" else None)
    return service


def start_with_failures(scheduler, errors, key=""):
    """Add the webhook afterwards, and its first look finds them all."""
    jobs = [switchable(scheduler, name) for name in errors]
    for job, job.broken in zip(jobs, errors.values(), strict=True):
        job.once(key=key)
    scheduler.start()
    wait_until(lambda: len(kinds(scheduler)) == len(errors), "every job to fail")
    return jobs


@pytest.mark.parametrize("format", SERVICES)
def test_users_text_arrives_as_it_is_and_mentions_nobody(make, endpoint, format):
    scheduler = make()
    start_with_failures(scheduler, {"@here": NOISY}, key="<@&7>")
    service = connect(scheduler, endpoint, format)
    [line] = wait_until(lambda: service.shown, "the alert")
    assert f"@here is failing. The last tick failed: RuntimeError: {NOISY}" in line.replace("\u200b", "")
    assert (service.mentions, service.refusals) == ([], [])


@pytest.mark.parametrize("format", SERVICES)
def test_a_flood_of_the_longest_alerts_fits_and_keeps_its_order(make, endpoint, format):
    scheduler, fillers = make(), ["😀", "`", "&", "\x01", "x"]
    errors = {f"job-{number:02}-{'é' * 90}": fillers[number % 5] * 5000 for number in range(25)}
    start_with_failures(scheduler, errors, key="<" * 1000)
    service = connect(scheduler, endpoint, format)
    wait_until(lambda: len(service.shown) >= 25, "every alert")
    assert [line.split()[2] for line in service.shown] == list(errors)
    assert service.refusals == []


def test_pagerduty_resolves_the_incident_of_the_problem_that_ended(make, endpoint, caplog):
    caplog.set_level(logging.DEBUG)
    scheduler = make()
    mended, _ = start_with_failures(scheduler, {"mended": "boom", "broken": "boom"})
    service = connect(scheduler, endpoint, "pagerduty")
    wait_until(lambda: len(service.incidents) == 2, "both incidents")
    mended.broken = False
    run_now(scheduler, "mended")
    run_now(scheduler, WEBHOOK)
    assert [incident["component"] for incident in service.incidents.values()] == ["broken"]
    assert ROUTING_KEY not in f"{caplog.text} {scheduler.history(WEBHOOK)} {scheduler[WEBHOOK].get()}"


def test_the_command_takes_the_routing_key_from_its_environment(endpoint, spawn, tmp_path):
    endpoint.status = service = PagerDuty()
    (tmp_path / "app.py").write_text("import tickonce\ns = tickonce.Scheduler()\ns.job('a')(lambda: 1 / 0).once()")
    words = ("-m", "tickonce", "run", tmp_path / "app.py", "--webhook", endpoint.url)
    spawn(*words, TICKONCE_ROUTING_KEY=ROUTING_KEY, TICKONCE_NAMESPACE="default")
    assert "a is failing" in wait_until(lambda: service.shown, "the incident")[0]


def test_the_plain_body_mentions_nobody_in_chats_that_imitate_slack(make, endpoint):
    scheduler = make()
    start_with_failures(scheduler, {"report": "@channel x@everyone"}, key="ann@example.com")
    webhook(scheduler, endpoint.url)
    [message] = wait_until(lambda: endpoint.messages, "the alert")
    [event] = message["events"]
    assert "@channel" not in message["text"] and "@everyone" not in message["text"]
    assert message["text"].endswith(event["run_id"]) and "@channel x@everyone" in event["message"]


def test_a_formatter_gives_each_body(make, endpoint, namespace):
    def format(alert):
        bodies = {"a": {"title": alert.job, "since": alert.since}, "b": None, "c": alert.text, "d": b"[1]"}
        return bodies[alert.job]

    scheduler = make()
    start_with_failures(scheduler, dict.fromkeys("abcd", "boom"))
    webhook(scheduler, endpoint.url, format=format)
    assert run_now(scheduler, WEBHOOK).status == "succeeded"
    as_json, as_text, encoded = endpoint.requests
    assert datetime.fromisoformat(json.loads(as_json.body)["since"]) == scheduler.problems()[0].since
    assert as_text.body.startswith(f"[{namespace}] Problem: c is failing.") and encoded.body == "[1]"
    assert [each.headers["Content-Type"][:4] for each in endpoint.requests] == ["appl", "text", "appl"]


def failures_of_the_webhook(scheduler):
    return wait_until(lambda: scheduler.history(WEBHOOK, status="failed"), "the webhook to fail")


@pytest.mark.parametrize("status", [400, 413, 422])
def test_an_alert_that_is_refused_for_good_is_dropped_and_the_rest_arrive(make, endpoint, caplog, status):
    endpoint.status = lambda request: status if "poison" in request.body else 200
    scheduler = make()
    start_with_failures(scheduler, dict.fromkeys(["a", "poison-1", "poison-2", "z"], "boom"))
    webhook(scheduler, endpoint.url)
    [failed] = failures_of_the_webhook(scheduler)
    assert f"status {status}. This alert was dropped" in failed.error and "poison-1 is failing" in failed.error
    assert [job for _, job, _ in endpoint.events] == ["a", "z"]
    sent = len(endpoint.requests)
    assert (run_now(scheduler, WEBHOOK).status, len(endpoint.requests)) == ("succeeded", sent)
    assert "poison-2 is failing" in caplog.text and SECRET not in caplog.text


@pytest.mark.parametrize("status", [400, 403])
def test_an_alert_whose_text_is_refused_arrives_without_it(make, endpoint, status):
    endpoint.status = lambda request: status if "SELECT" in request.body else 200
    scheduler = make()
    start_with_failures(scheduler, {"a": "SELECT 1", "b": "boom"})
    webhook(scheduler, endpoint.url)
    assert run_now(scheduler, WEBHOOK).status == "succeeded"
    first, second = (message["text"] for message in endpoint.messages)
    assert "a is failing. Its details could not be sent." in first and "boom" in second


@pytest.mark.parametrize("status", [403, 404, 429])
def test_alerts_wait_for_an_endpoint_that_takes_none(make, endpoint, status):
    endpoint.status = status
    scheduler = make()
    start_with_failures(scheduler, {"a": "boom", "b": "boom"})
    webhook(scheduler, endpoint.url)
    assert failures_of_the_webhook(scheduler)[0].error.endswith(f"status {status}.")
    endpoint.status = 200
    run_now(scheduler, WEBHOOK)
    assert [job for _, job, _ in endpoint.events] == ["a", "b"]


def test_alerts_that_a_wrong_key_refuses_are_sent_once_the_key_works(make, endpoint):
    first, second = make(), make()
    endpoint.status = service = PagerDuty()
    start_with_failures(first, {"a": "boom", "b": "boom"})
    webhook(first, endpoint.url, routing_key="0" * 32)
    assert "status 400. It has refused every alert" in failures_of_the_webhook(first)[0].error
    first.shutdown()
    webhook(second, endpoint.url, routing_key=ROUTING_KEY)
    second.start()
    run_now(second, WEBHOOK)
    assert [line.partition("] ")[2][:50] for line in service.shown[:2]] == [
        f"Problem: {job} is failing. The last tick failed: Runti" for job in "ab"
    ]


def test_an_alert_that_the_formatter_leaves_out_does_not_show_that_the_endpoint_works(make, endpoint):
    endpoint.status = 400
    scheduler = make()
    start_with_failures(scheduler, {"a": "boom", "b": "boom"})
    webhook(scheduler, endpoint.url, format=lambda alert: [alert.job] if alert.job == "a" else None)
    failures_of_the_webhook(scheduler)
    endpoint.status = 200
    assert (run_now(scheduler, WEBHOOK).status, endpoint.messages) == ("succeeded", [["a"]])


@pytest.mark.parametrize(("status", "as_date"), [(429, False), (503, True)])
def test_nothing_is_sent_before_retry_after_and_a_second_wait_is_a_failure(make, endpoint, clock, status, as_date):
    in_a_while = format_datetime(datetime.now(UTC) + timedelta(seconds=600), usegmt=True)
    endpoint.status, endpoint.retry_after = status, in_a_while if as_date else "600"
    scheduler = make(lease="1d")
    start_with_failures(scheduler, {"a": "boom"})
    webhook(scheduler, endpoint.url)
    wait_until(lambda: scheduler.history(WEBHOOK, status="deferred"), "the first answer")

    def run_after(seconds):
        ends = len(scheduler.history(WEBHOOK, status=["succeeded", "failed"]))
        clock.jump(seconds)
        wait_until(lambda: len(scheduler.history(WEBHOOK, status=["succeeded", "failed"])) > ends, "another run")
        return len(endpoint.requests)

    assert run_after(300) == 1
    clock.jump(310)
    assert failures_of_the_webhook(scheduler)[0].error.endswith(f"status {status}.")
    endpoint.status = 200
    assert run_after(300) == 2 and (WEBHOOK, "failing") in kinds(scheduler)
    clock.jump(310)
    wait_until(lambda: ("raised", "a", "failing") in endpoint.events, "the alert")


def test_a_formatter_that_fails_costs_only_its_alert(make, endpoint, caplog):
    scheduler = make()
    start_with_failures(scheduler, dict.fromkeys("abc", "boom"))
    webhook(scheduler, endpoint.url, format=lambda alert: {"a": int, "b": object, "c": str}[alert.job](SECRET))
    [failed] = failures_of_the_webhook(scheduler)
    assert "formatter failed with ValueError" in failed.error
    assert len(endpoint.requests) == 1 and SECRET not in failed.error + caplog.text


def test_a_rate_limit_in_a_flood_is_waited_out_and_is_no_failure(make, endpoint):
    endpoint.retry_after = "0.05"
    endpoint.status = lambda request: 429 if len(endpoint.requests) % 3 == 2 else 200
    scheduler, names = make(), [f"job-{number}" for number in range(8)]
    start_with_failures(scheduler, dict.fromkeys(names, "boom"))
    webhook(scheduler, endpoint.url, format=lambda alert: [alert.job])
    wait_until(lambda: len(endpoint.messages) == 8, "every alert")
    assert endpoint.messages == [[name] for name in names]
    assert (len(scheduler.history(WEBHOOK, status="deferred")), scheduler.history(WEBHOOK, status="failed")) == (3, [])


@pytest.mark.parametrize(
    ("url", "key", "field"),
    [
        ("https://hooks.slack.com/services/T0/B0/x", None, "unfurl_links"),
        ("https://discord.com/api/webhooks/1/x?thread_id=2", None, "content"),
        ("https://discord.com/api/webhooks/1/x/slack", None, "events"),
        ("https://events.eu.pagerduty.com/v2/enqueue", ROUTING_KEY, "dedup_key"),
        ("https://example.com/discord.com/api/webhooks/1/x", None, "events"),
    ],
)
def test_the_url_suggests_the_format(url, key, field):
    """Nothing is sent."""
    fields = {"job": "a", "kind": "failing", "message": "", "count": 1, "key": "", "run_id": None}
    alert = Alert(namespace="shop", event="raised", since=datetime.now(UTC), **fields)
    assert field in choose_format(url, None, key).body([alert])


def test_a_pagerduty_url_needs_its_key():
    with pytest.raises(InvalidValue, match="routing key is missing"):
        choose_format("https://events.pagerduty.com/v2/enqueue", None, None)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"format": "slak"}, "Did you mean 'slack'"),
        ({"format": "pagerduty"}, "routing key is missing"),
        ({"routing_key": SECRET}, "not 32 letters and digits"),
        ({"format": "teams", "routing_key": SECRET}, "is for PagerDuty"),
    ],
)
def test_bad_options_are_refused_at_once(make, endpoint, options, words):
    with pytest.raises(InvalidValue, match=words) as caught:
        webhook(make(), endpoint.url, **options)
    assert SECRET not in "".join(traceback.format_exception(caught.value))
