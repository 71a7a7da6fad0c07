"""Each odd stored spelling, both ways. The texts are as release 0.2.0 writes them, so they must never be edited."""

import json

import pytest
from msgspec import Raw, ValidationError
from msgspec.json import encode
from msgspec.structs import replace

from tickonce import InvalidValue
from tickonce.policy import codec
from tickonce.policy.formats import Attempt, Control, Entry, Failure, Mark, Pause, Plan, Request, Span
from tickonce.policy.names import Tick
from tickonce.policy.records import EarlierFailure, Erased, Letter, OwnTick, Report, Schedule, Steps
from tickonce.policy.rules import Rules
from tickonce.stores import Row

ARGS = Raw(b'{"n":1}')
FAILURE = Failure("failing", 9, 5, "schedule", "no")
TROUBLE = '"trouble":{"kind":"failing","at":9,"tick":5,"origin":"schedule","error":"no"}'
STEP = Attempt(5, route=(("b", "a"),))
LETTER, EARLIER, OWN = "k\t 000000000000009.9000.5", "k\t!5", "k\t5"

BODIES = {
    "defaults are left out": ("k", Schedule(next=5), '{"next":5}'),
    "a failure": ("k", Schedule(failure=FAILURE), "{" + TROUBLE + "}"),
    "other records": ("k", Schedule(has_other_records=True), '{"overlaps":true}'),
    "a pause": ("k", Schedule(pauses=(Pause(1, reason="why"),)), '{"pauses":[{"since":1,"reason":"why"}]}'),
    "an ended pause": ("k", Schedule(pauses=(Pause(1, 4),)), '{"pauses":[{"since":1,"until":4}]}'),
    "a reason of digits": ("k", Schedule(pauses=(Pause(1, reason="42"),)), '{"pauses":[{"since":1,"reason":"42"}]}'),
    "a timed pause": (
        "k",
        Schedule(pauses=(Pause(1, reason="why", ends_at=8),)),
        r'{"pauses":[{"since":1,"reason":"\t8\twhy"}],"timed_pause":true}',
    ),
    "a pause that counts as downtime": (
        "k",
        Schedule(pauses=(Pause(1, 4, is_downtime=True),)),
        '{"pauses":[{"since":4,"until":4,"reason":"1"}]}',
    ),
    "a step": (
        "k",
        Schedule(steps=Steps((STEP,), ("x",), True, 8)),
        '{"steps":{"waiting":[{"tick":5,"route":[["b","a"]]}],"received":["x"],"has_letters":true,"keep_until":8}}',
    ),
    "a letter": (
        LETTER,
        Letter(STEP, "Asia/Tokyo", 8),
        '{"tz":"Asia/Tokyo","steps":{"waiting":[{"tick":5,"route":[["b","a"]]}],"keep_until":8}}',
    ),
    "a letter that has to wait": (
        LETTER,
        Letter(STEP, "UTC", 8, has_to_wait=True),
        '{"steps":{"waiting":[{"tick":5,"route":[["b","a"]]}],"has_letters":true,"keep_until":8}}',
    ),
    "an earlier failure": (
        EARLIER,
        EarlierFailure(FAILURE, ARGS, "Asia/Tokyo", "spec"),
        '{"args":{"n":1},"timetable":"spec","tz":"Asia/Tokyo",' + TROUBLE + "}",
    ),
    "a step's earlier failure": (
        EARLIER,
        EarlierFailure(FAILURE, ARGS, "UTC", keep_until=8),
        '{"args":{"n":1},' + TROUBLE + ',"steps":{"keep_until":8}}',
    ),
    "an overlapping tick": (OWN, OwnTick(queue=(Attempt(5),), watermark=2), '{"watermark":2,"queue":[{"tick":5}]}'),
    "the same once it has saved": (
        OWN,
        OwnTick(running=Attempt(5), state=Raw(b"3"), has_saved=True),
        '{"state":3,"running":{"tick":5},"saved":true}',
    ),
    "a report of success": (OWN, Report(Attempt(5, ARGS), "UTC", True), '{"args":{"n":1},"previous":5,"watermark":5}'),
    "a report of failure": (OWN, Report(Attempt(5), "UTC", False, FAILURE), '{"previous":5,' + TROUBLE + "}"),
    "a report of a trigger": (OWN + "~trigger", Report(Attempt(5, origin="trigger"), "UTC", False), '{"previous":5}'),
    "a report with state": (
        OWN,
        Report(Attempt(5), "UTC", False, state=Raw(b"3")),
        '{"previous":5,"state":3,"saved":true}',
    ),
    "a report of saving None": (
        OWN,
        Report(Attempt(5), "UTC", False, state=Raw(b"null")),
        '{"previous":5,"state":null,"saved":true}',
    ),
}


def fields(value, kind):
    """The codec may give a subclass, which never compares equal."""
    assert isinstance(value, kind)
    return {name: getattr(value, name) for name in kind.__struct_fields__}


@pytest.mark.parametrize(("key", "body", "text"), BODIES.values(), ids=BODIES)
def test_bodies(key, body, text):
    read, start_is_stored = codec.read_body(key, text)
    assert (fields(read, type(body)), start_is_stored) == (fields(body, type(body)), False)
    for each in (body, read):
        assert json.loads(codec.write_body(each, is_leased=False)) == json.loads(text)


SPAN = Span("spec", 0, 5, 7)
NEWER_ATTEMPT = Attempt(5, period="2027-01", wait_until=9, was_owed=True, failed_before=True, first_call=3)
NEWER_FAILURE = replace(FAILURE, period="2027-01")
NEWER_STEP = replace(STEP, period="2027-W01")

NEWER_BODIES = {
    "last periods": ("k", Schedule(last_periods=("2027-01-04", "2027-01"), remembered_through=5)),
    "the last one-shot": ("k", Schedule(last_once=0)),
    "beside real pauses": (
        "k",
        Schedule(remembered_through=5, pauses=(Pause(1, 4), Pause(6, reason="why", ends_at=8))),
    ),
    "a pause whose ticks are all skipped": ("k", Schedule(pauses=(Pause(1, 4, skips_all=True),))),
    "a span's own args": ("k", Schedule(owed=(replace(SPAN, args=ARGS), Span("spec", 0, 8, 9)))),
    "a span with no args": ("k", Schedule(owed=(replace(SPAN, args=Raw(b"{}")),))),
    "a moved tick": ("k", Schedule(owed=(replace(SPAN, moved_at=9, period="2027-01"),))),
    "two backfills": (
        "k",
        Schedule(backfills=(replace(SPAN, backfill=(1, 7), was_owed=True), Span("spec", 0, 0, 0, backfill=(0, 0)))),
    ),
    "attempts": ("k", Schedule(running=NEWER_ATTEMPT, queue=(Attempt(6), replace(NEWER_ATTEMPT, tick=7)))),
    "a failure": ("k", Schedule(failure=NEWER_FAILURE)),
    "a step": ("k", Schedule(steps=Steps((NEWER_STEP, STEP)))),
    "a letter": (LETTER, Letter(NEWER_STEP, "UTC", 8)),
    "an earlier failure": (EARLIER, EarlierFailure(NEWER_FAILURE, ARGS, "UTC")),
    "an overlapping tick": (OWN, OwnTick(queue=(NEWER_ATTEMPT,))),
    "a report": (OWN, Report(Attempt(5), "UTC", False, NEWER_FAILURE)),
}
"""Bodies with fields that release 0.2.0 does not have. `tests/upgrades/` has that release read them."""


@pytest.mark.parametrize(("key", "body"), NEWER_BODIES.values(), ids=NEWER_BODIES)
def test_newer_fields_come_back_and_writing_leaves_the_body_as_it_was(key, body):
    text = codec.write_body(body, is_leased=False)
    read, _ = codec.read_body(key, text)
    assert codec.write_body(read, is_leased=False) == text
    assert fields(read, type(body)) == fields(body, type(body))


def test_bodies_with_no_newer_field_carry_nothing():
    body = Schedule(owed=(SPAN,), queue=(Attempt(5),), failure=FAILURE)
    text = '{"queue":[{"tick":5}],"owed":[{"timetable":"spec","anchor":0,"first":5,"last":7}],' + TROUBLE + "}"
    assert json.loads(codec.write_body(body, is_leased=False)) == json.loads(text)


@pytest.mark.parametrize(("is_leased", "text"), [(True, '{"next":5,"pinned":true}'), (False, '{"next":5}')])
def test_a_body_says_whether_it_was_written_under_a_lease(is_leased, text):
    body, start_is_stored = codec.read_body("k", '{"next":5,"pinned":true}')
    assert start_is_stored and json.loads(codec.write_body(body, is_leased=is_leased)) == json.loads(text)


def test_a_report_whose_watermark_is_an_earlier_ticks_is_of_no_success():
    assert not codec.read_body(OWN, '{"previous":5,"watermark":2}')[0].has_succeeded


@pytest.mark.parametrize("key", [LETTER, EARLIER])
def test_a_letter_or_a_failure_that_has_been_emptied_is_to_be_deleted(key):
    assert codec.read_body(key, "{}")[0] == Erased()


@pytest.mark.parametrize(
    ("text", "error", "said"), [('{"format":2}', InvalidValue, "format 2"), ('{"newer":1}', ValidationError, "newer")]
)
def test_a_newer_releases_body_is_refused(text, error, said):
    with pytest.raises(error, match=said):
        codec.read_body("k", text)


def test_the_keys_of_a_schedules_records_and_their_order():
    tick, trigger = Tick("job", "k", 5, False), Tick("job", "k", 5, True)
    keys = [
        codec.letter_key("k", 9000, 5),
        codec.letter_key("k", 10_000, 1),
        codec.failure_key(tick),
        codec.failure_key(trigger),
        codec.own_key(tick),
        codec.own_key(trigger),
    ]
    assert keys == [LETTER, "k\t 000000000000010.10000.1", EARLIER, "k\t!5~trigger", OWN, "k\t5~trigger"]
    in_order = ["k", *keys[:4], codec.before_own_ticks("k"), *keys[4:], "k "]
    assert sorted(in_order) == in_order
    assert set(map(codec.schedule_key, keys)) == {"k"}


def test_the_pauses_of_whole_jobs():
    control = Control((Pause(1, 4, is_downtime=True),), {"job": (Pause(2, ends_at=8),)})
    text = r'{"everything":[{"since":4,"until":4,"reason":"1"}],"jobs":{"job":[{"since":2,"reason":"\t8\t"}]}}'
    assert codec.read_control(text) == control
    assert json.loads(encode(codec.stored_control(control))) == json.loads(text)


MARKS = [
    (Mark("op", "w", edition=1), '{"op":"op","worker":"w","rules":{}}'),
    (
        Mark("op", "w", Rules(missed="all"), (Pause(2, ends_at=8),), limited_since=3, edition=2),
        r'{"op":"op","worker":"w","rules":{"missed":"all","edition":2,"limited_since":3},'
        r'"pauses":[{"since":2,"reason":"\t8\t"}]}',
    ),
]


@pytest.mark.parametrize(("mark", "text"), MARKS)
def test_marks(mark, text):
    read = codec.read_mark(text)
    assert fields(read, Mark) | {"rules": fields(read.rules, Rules)} == (
        fields(mark, Mark) | {"rules": fields(mark.rules, Rules)}
    )
    assert json.loads(codec.write_mark(mark)) == json.loads(text)


def test_a_marks_rules_may_have_fields_that_this_release_does_not_know():
    assert codec.read_mark('{"op":"op","worker":"w","rules":{"retries":2,"route":[["b","a"]]}}').rules.retries == 2


REQUESTS = [
    (Request("job", "k"), '{"job":"job","key":"k"}'),
    (Request("job", "k", Plan("spec"), spread=60), '{"job":"job","key":"k","plan":{"timetable":"spec"},"spread":60}'),
    (Request("job", "k", Plan(at=5), from_once=True), '{"job":"job","key":"k","plan":{"at":5},"spread":-1}'),
]


@pytest.mark.parametrize(("sent", "text"), REQUESTS)
def test_requests(sent, text):
    assert encode(codec.read_request(text)) == encode(sent)
    assert json.loads(codec.write_request(sent)) == json.loads(text)


def test_what_only_earlier_releases_write_in_a_request():
    assert codec.read_request('{"job":"job","key":"k","plan":{},"delay":5}').from_once
    assert codec.read_request('{"job":"job","key":"k","plan":{"timetable":"spec","edition":2}}').plan.timetable


def read_entry(text):
    return codec.read_entry(Row("job", "k", "skipped", 9, 1, 5, text))


ENTRIES = [
    (Entry(1, "schedule", "w", 7), '[1,"schedule","w",7]'),
    (
        Entry(0, "schedule", "", None, reason="held"),
        '[0,"schedule","",null,0,"schedule",null,{},null,1,null,null,null,"held",null,null,"",null]',
    ),
]


@pytest.mark.parametrize(("entry", "text"), ENTRIES)
def test_history_rows(entry, text):
    assert read_entry(text) == entry
    written, expected = json.loads(codec.write_entry(entry)), json.loads(text)
    assert written[: len(expected)] == expected and not any(written[len(expected) :])  # rows may gain fields


def test_a_row_may_have_its_reason_in_the_older_place():
    entry = read_entry('[0,"schedule","",null,0,"schedule",null,{},"missed",3]')
    assert (entry.reason, entry.ticks) == ("missed", 3)


def test_a_row_that_cannot_be_read_says_so():
    assert "cannot be read" in read_entry("[").error
