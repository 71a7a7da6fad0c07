"""Names, keys and bodies are kept and compared exactly."""

import hashlib
from typing import Final

from tickonce.stores import ABSENT, Change, Pruned, Record, Row, Want
from tickonce.testing.conformance.space import PAST, Space, create, edit, row

ODD_TEXT: Final = (
    *("a", "A", "a ", " a", "a%", "a_", "a*", "a.b", "a?", "a[b]", "a\\", "a\tb", "a\nb", "a\x01", "ab", "a/b"),
    *("it's", '"quoted"', "'); --", "%s", "%(a)s", "$1", "$key", "$$NOW", "{a}", "{}", "a,b", "(a", "+", "-"),
    *("null", "NULL", "1", "1.0", "01", "[1]", '{"a":1}', "\\u0000", "\\N"),
    *("\u00e9", "e\u0301", "\u2028", "\uff5e", "\uffff", "\U0001f600", "a\U0001f600", "a\U0010ffff", "a\U0010ffffz"),
)


def incompressible(size: int) -> str:
    """Return this many bytes of text that an index cannot shrink much."""
    return hashlib.shake_128(b"tickonce").hexdigest(size)[:size]


def assert_round_trip(space: Space, changes: list[Change]) -> None:
    """Take records, each in a lane of its own, through every operation."""
    store, name = space.store, space.name
    space.write(*changes)
    assert space.wakes() == {change.lane: PAST for change in changes}
    assert store.count(name, space.wakes(), 5) == {change.lane: 1 for change in changes}
    lanes = [change.lane for change in changes]
    assert sorted(record.lane for record in store.peek(name, lanes, 5)) == sorted(lanes)

    records = space.claim(*(Want(lane, 5, lane) for lane in lanes)).records
    found = sorted((record.job, record.key, record.lane, record.mark, record.body) for record in records)
    assert found == sorted((change.job, change.key, change.lane, change.lane, change.body) for change in changes)
    by_id: dict[tuple[str, str], Record] = {(record.job, record.key): record for record in records}
    assert {(record.job, record.key): record for record in store.read(name, list(by_id))} == by_id
    assert space.conflicts(*changes) == by_id
    assert space.renew(*records) == []

    rows = [Row(record.job, record.key, "failed", PAST - n, 1, 0, record.body) for n, record in enumerate(records)]
    space.write(*(edit(record, body=None, rows=[row]) for record, row in zip(records, rows, strict=True)))
    assert sorted(space.renew(*records)) == sorted(by_id)
    assert space.history() == rows
    for written in rows:
        assert space.history(job=written.job, key=written.key) == [written]


class TextTests:
    """Tests of odd and long text."""

    def test_odd_text_survives_every_operation(self, space: Space) -> None:
        changes = [create(text, job=text, lane=text, body=text) for text in ODD_TEXT]
        assert_round_trip(space, [*changes, create("", lane="", body="")])

    def test_the_longest_names_and_bodies_survive_every_operation(self, space: Space) -> None:
        name, key = incompressible(249), incompressible(1099)
        big = '"\u00e9\\' * (2**21 // 4)
        changes = [
            Change(name + "a", key + "a", ABSENT, big, name + "a", PAST),
            Change(name + "a", key + "b", ABSENT, "small", name + "b", PAST),
        ]
        assert_round_trip(space, changes)

    def test_no_separator_confuses_a_job_with_its_key(self, space: Space) -> None:
        ids = [pair for mark in ":/|.@\t\n\x1f" for pair in ((f"a{mark}b", "c"), ("a", f"b{mark}c"))]
        ids += [("ab", "c"), ("a", "bc")]
        assert_round_trip(space, [create(key, job=job, lane=str(n)) for n, (job, key) in enumerate(ids)])

    def test_keys_sort_by_code_point_and_prefixes_are_plain_text(self, space: Space) -> None:
        ordered = sorted(ODD_TEXT)
        space.write(*(create(key) for key in ODD_TEXT))
        assert space.scan() == ordered
        for index, text in enumerate(ordered):
            assert space.scan(prefix=text) == [key for key in ordered if key.startswith(text)]
            assert space.scan(after=text, limit=2) == ordered[index + 1 : index + 3]

    def test_a_jobs_name_is_never_a_pattern(self, space: Space) -> None:
        store, name = space.store, space.name
        jobs = ["a%", "a_", "a*", "a.", "$a", "a", "A", "a:b", "ab"]
        space.write(*(create("k", job=job, rows=[row(1, job=job), row(2, job=job)]) for job in jobs))
        space.claim()
        for index, job in enumerate(jobs):
            assert space.scan(job) == ["k"]
            assert [record.job for record in store.held(name, job=job, limit=10)] == [job]
            assert store.prune(name, job, "succeeded", keep=1, before=0, limit=10) == Pruned(1, PAST + 1)
            assert [row.job for row in store.latest(name, [job], ["succeeded"], 10)] == [job]
            space.purge(job)
            assert {row.job for row in space.history()} == set(jobs[index + 1 :])
