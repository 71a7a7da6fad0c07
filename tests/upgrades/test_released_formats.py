"""What a release stored opens, whole, in every later one. A dump here is never edited: a new format adds another."""

import hashlib
import re
from datetime import UTC, datetime
from pathlib import Path

import pytest
from msgspec import json

from tests.support.waiting import wait_until
from tests.upgrades.dumps import restore
from tickonce import Scheduler, at, cron, daily
from tickonce.policy.starts import open_record
from tickonce.stores import Record
from tickonce.stores.postgres import schema


@pytest.fixture(params=[1, 2], ids=["0.1.0", "0.2.0"])
def scheduler(request, empty):
    """A store whose only worker died in mid-run."""
    store, url = empty
    restore(store, url, request.param)
    scheduler = Scheduler(url)
    yield scheduler
    scheduler.shutdown()


def test_schedules_pauses_and_state(scheduler):
    report, acme, later = scheduler["report"].get(), scheduler["mail"].get("acme"), scheduler["mail"].get("later")
    assert (report.timetable, report.pause_reason) == (daily("04:11", tz="Europe/Paris"), "audit")
    assert report.state == {"cursor": 7}
    assert acme.timetable == cron("0 9 * * 1-5", tz="Asia/Tokyo").between("08:00", "10:00")
    assert (acme.args, acme.pause_reason) == ({"to": "acme"}, "unpaid")
    assert (later.timetable, later.args) == (at(datetime(2999, 1, 1, tzinfo=UTC)), {"to": "grace"})


def test_declarations_and_history(scheduler):
    [report] = scheduler.jobs(["report"])
    assert (report.rules.missed, report.tags, report.recent[0].status) == ("all", ("billing",), "succeeded")
    [failure] = scheduler.attempts("mail/bounced@2027-01-01T00:00:00Z")
    assert (failure.status, failure.worker, failure.args) == ("failed", "w1", {"to": "ada"})
    assert failure.error.startswith("ZeroDivisionError")


def test_the_run_that_was_under_way_is_taken_over(scheduler):
    [record] = scheduler.store.held("default", limit=9)
    assert scheduler.store.renew("default", [("export", "big", record.token)], 1) == []  # whatever today's date is
    seen = []
    scheduler.job("export")(lambda run: seen.append((run.id, run.attempt, run.cause)))
    scheduler.start()
    assert wait_until(lambda: seen, "the takeover") == [("export/big@2027-01-01T00:00:00Z", 2, "takeover")]


@pytest.mark.parametrize("edition", [1, 2])
def test_a_claim_started_what_its_handler_was_given(edition):
    lines = Path(__file__).with_name(f"claims-{edition}.jsonl").read_bytes()
    cases = json.Decoder(tuple[Record, list]).decode_lines(lines)
    assert len(cases) > 200
    for record, given in cases:
        draft = open_record(record)
        running = draft.schedule.running
        assert [draft.tick_of(running).id, running.number, running.cause, json.decode(running.args)] == given, record


def test_changed_postgres_functions_get_new_names():
    """A released worker goes on calling its own functions, and a new one never replaces functions that exist."""
    files = sorted(Path(schema.__file__).parent.glob("sql/functions/*.sql"))
    code = re.sub(r"--.*|\s", "", "".join(file.read_text("utf-8") for file in files))
    assert (schema.SUFFIX, hashlib.sha256(code.encode()).hexdigest()[:12]) == ("_v5", "25ecf5e68c1f")
