"""Each cause of failure is a problem of its own."""

import zlib
from base64 import b64decode, b64encode
from itertools import count

import pytest
from msgspec import json
from prometheus_client.parser import text_string_to_metric_families

from tests.accounting.conftest import utc
from tests.support.waiting import wait_until
from tickonce import Fail, InvalidValue, NotFound, ProblemCleared, ProblemRaised, daily
from tickonce.cluster import listing, status
from tickonce.contrib import prometheus
from tickonce.contrib.alerts import Alert
from tickonce.contrib.alerts.formats import choose_format
from tickonce.diagnosis import why
from tickonce.policy.causes import cause_of, digest_of
from tickonce.upkeep.announced import Announced

DECLINED, REVOKED = "ValueError: card # of # was declined", "PermissionError: the key was revoked"
TENANTS = [f"t{number}" for number in range(20)]


class Billing:
    """A job whose keys fail with the errors that it is given, and what its hooks have heard."""

    def __init__(self, app):
        self.app, self.errors, self.heard = app, {}, []
        self.job = app.deploy(handler=self.charge, on_failure="hold")
        app.scheduler.on(ProblemRaised)(lambda event: self.heard.append(("raised", event.problem.cause)))
        app.scheduler.on(ProblemCleared)(lambda event: self.heard.append(("cleared", event.problem.cause)))

    def charge(self, run):
        if error := self.errors.get(run.key):
            raise error

    def fail(self, errors):
        self.errors |= errors
        self.job.schedule_many(dict.fromkeys(errors, daily("09:00")))
        self.app.advance("1d")

    def causes(self):
        return [(problem.cause, problem.count) for problem in self.app.scheduler.problems()]


@pytest.fixture
def billing(app):
    """Two declined cards, and a day later an outage of twenty tenants."""
    billing = Billing(app)
    billing.fail({key: ValueError(f"card {ord(key[0])} of {key} was declined") for key in ("acme", "globex")})
    billing.fail(dict.fromkeys(TENANTS, PermissionError("the key was revoked")))
    return billing


@pytest.fixture
def many(monkeypatch):
    """Has a few failures counted in the way that very many are."""
    monkeypatch.setattr(status, "COUNT_LIMIT", 3)
    monkeypatch.setattr(listing, "FEW_FAILURES", 3)


def test_an_old_failure_hides_no_later_outage(app, billing):
    assert billing.heard == [("raised", DECLINED), ("raised", REVOKED)]
    assert billing.causes() == [(REVOKED, 20), (DECLINED, 2)]
    assert why(app.scheduler, "job").endswith(f"the key was revoked; and 2 ticks ended badly with {DECLINED}.")


def test_counts_are_exact_among_very_many(many, billing):
    assert billing.causes() == [(REVOKED, 20), (DECLINED, 2)]
    assert len(billing.job.retry_failed(cause=DECLINED)) == 2


def test_one_cause_is_retried_or_dismissed_and_the_other_stays(app, billing):
    billing.errors.clear()
    assert len(billing.job.retry_failed(cause=REVOKED)) == 20
    app.advance()
    assert billing.causes() == [(DECLINED, 2)] and billing.heard[2:] == [("cleared", REVOKED)]
    assert REVOKED in app.scheduler.audit("job")[0].detail
    assert billing.job.dismiss_failed(cause=REVOKED) == []
    assert billing.job.dismiss_failed("g", cause=DECLINED) == ["job/globex@2027-01-01T09:00:00Z"]


def test_past_ten_causes_the_smallest_are_others_and_none_is_cleared_early(app):
    billing, words = Billing(app), list("abcdefghijkl")
    billing.fail({f"key-{word}": KeyError(word) for word in words})
    assert billing.causes() == [*((f"KeyError: '{word}'", 1) for word in words[:10]), ("others", 2)]
    billing.heard.clear()
    billing.fail(dict.fromkeys(TENANTS, PermissionError("the key was revoked")))
    assert billing.heard == [("raised", REVOKED)]
    assert billing.causes()[::10] == [(REVOKED, 20), ("others", 3)]
    billing.errors.clear()
    assert [id_[4:9] for id_ in billing.job.dismiss_failed(cause="others")] == ["key-j", "key-k", "key-l"]
    app.advance()
    assert sorted(billing.heard[1:]) == [("cleared", "KeyError: 'j'"), ("cleared", "others")]


def test_a_slow_count_is_reused_until_a_bulk_control_but_never_by_alerts(app, many, billing, monkeypatch):
    namespace = app.scheduler.core.namespace
    monkeypatch.setattr(namespace.clock, "monotonic", count().__next__)  # so a count takes a few seconds
    assert billing.causes()[0] == (REVOKED, 20)
    app.scheduler.dismiss("job/t0@2027-01-02T09:00:00Z")
    assert billing.causes()[0] == (REVOKED, 20)
    assert Announced(None).news(namespace, bool)[0].problem.count == 19
    billing.job.dismiss_failed("t1")
    assert billing.causes()[0] == (REVOKED, 8)


@pytest.mark.parametrize("cause", ["", 7, ValueError])
def test_what_is_no_cause_is_refused(billing, cause):
    with pytest.raises(InvalidValue, match="cause="):
        billing.job.dismiss_failed(cause=cause)
    assert len(billing.causes()) == 2


def test_metrics_have_each_cause_but_no_message(app, billing):
    body = prometheus.render(app.scheduler)[0].decode()
    samples = {family.name: family.samples for family in text_string_to_metric_families(body)}
    assert [each.value for each in samples["tickonce_problems"]] == [22]
    by_cause = [(each.labels["error"], each.value) for each in samples["tickonce_failed_ticks"]]
    assert by_cause == [("PermissionError", 20), ("ValueError", 2)] and "revoked" not in body


def test_causes_that_begin_together_are_separate_incidents():
    fields = {"namespace": "n", "job": "j", "kind": "failing", "message": "", "since": utc(1, 1), "count": 1, "key": ""}
    body = choose_format("", "pagerduty", "a" * 32).body

    def incident(event, cause):
        return body([Alert(event=event, cause=cause, run_id=None, **fields)])["dedup_key"]

    assert incident("raised", DECLINED) == incident("cleared", DECLINED) != incident("raised", REVOKED)
    assert incident("raised", digest_of(DECLINED)) == incident("cleared", DECLINED)  # one that went without its details


def test_what_was_announced_is_shared_with_the_release_that_knows_no_causes(app, billing):
    namespace, since = app.scheduler.core.namespace, int(utc(1, 1, 9).timestamp() * 1000)
    raised = Announced(b64encode(zlib.compress(json.encode([["job", "failing", since]]))).decode())
    for news in raised.news(namespace, bool):
        assert isinstance(news, ProblemRaised)
        raised.note(news)
    rows = json.decode(zlib.decompress(b64decode(raised.pack())))
    assert {(job, kind): time for job, kind, time in rows} == {("job", "failing"): since}  # as that release reads it
    assert Announced(raised.pack()).news(namespace, bool) == []
    billing.job.dismiss_failed()
    assert {news.problem.cause for news in raised.news(namespace, bool)} == {None, DECLINED, REVOKED}


def test_the_command_shows_each_cause_and_takes_one(app, billing, cli):
    result = cli("check", scheduler=app.scheduler)
    assert "2 problems (job failing)" in result.out and f"[cause {DECLINED}]" in " ".join(result.out.split())
    words = "dismiss", "--job", "job", "--failing", "--cause"
    assert f"20 with --cause '{REVOKED}'" in cli(*words, "revoked", scheduler=app.scheduler).out
    assert "Dismissed 20 failed ticks" in cli(*words, REVOKED, scheduler=app.scheduler).out


@pytest.mark.parametrize("few", [2, 10_000])
def test_on_every_store(store_cluster, monkeypatch, few):
    monkeypatch.setattr(status, "COUNT_LIMIT", min(few, 1000))
    monkeypatch.setattr(listing, "FEW_FAILURES", few)

    def charge(run):
        raise (
            ValueError(f"card 7 of {run.key} was declined")
            if run.key == "acme"
            else PermissionError("the key was revoked")
        )

    job = store_cluster.worker(charge)["job"]
    for key in ("acme", "t1", "t2"):
        job.once(key=key)
    wait_until(lambda: len(job.dismiss_failed(dry_run=True)) == 3, "the failures")
    assert [(each.cause, each.count) for each in store_cluster.problems("failing")] == [(REVOKED, 2), (DECLINED, 1)]
    assert len(job.dismiss_failed(cause=REVOKED)) == 2
    assert [each.key for each in store_cluster.problems("failing")] == ["acme"]


@pytest.mark.parametrize("error", [Fail("the card was stolen"), Fail(), NotFound("no such plan")], ids=repr)
def test_our_own_exceptions_are_named_as_users_write_them(app, error):
    billing = Billing(app)
    billing.fail({"acme": error})
    line = f"{type(error).__name__}: {error}".removesuffix(": ")
    assert billing.causes() == [(line, 1)]
    assert billing.job.get("acme").error == app.scheduler.history()[0].error.partition("\n")[0] == line
    assert len(billing.job.dismiss_failed(cause=line)) == 1


def test_a_failure_that_the_last_release_stored_has_the_same_cause():
    assert cause_of("tickonce.verdicts.Fail: card 7 was stolen") == "Fail: card # was stolen"
    for other in ("tickonce_shop.errors.Fail: stolen", "shop.tickonce.Fail: see tickonce.verdicts.Fail"):
        assert cause_of(other) == other
