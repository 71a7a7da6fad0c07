"""Reading and purging records."""

from tickonce.stores import NEVER
from tickonce.testing.conformance.space import FUTURE, JOB, LANE, PAST, Space, create, keys, row


class ReadTests:
    """Tests of `lanes`, `read`, `scan`, `held`, `peek`, `count`, `purge`, `inspect` and `close`."""

    def test_lanes_gives_each_lanes_earliest_wake_time(self, space: Space) -> None:
        assert space.wakes() == {}
        held = space.hold("held")
        space.write(
            create("a", FUTURE),
            create("b", PAST + 2, lane="due"),
            create("c", PAST + 1, lane="due"),
            create("d", NEVER, lane="idle"),
            create("e", 0, lane="epoch"),
        )
        assert space.wakes() == {LANE: held.lease_until, "due": PAST + 1, "idle": NEVER, "epoch": 0}

    def test_read_gives_the_records_that_exist(self, space: Space) -> None:
        space.write(create("a", job="x"), create("b", job="x"), create("a", job="y"), create("b", job="y"))
        records = space.store.read(space.name, [("x", "a"), ("x", "missing"), ("y", "b"), ("missing", "a")])
        assert sorted((record.job, record.key) for record in records) == [("x", "a"), ("y", "b")]

    def test_changing_an_answer_changes_nothing_stored(self, space: Space) -> None:
        space.hold("a").body = "changed"
        space.get("a").body = "changed"
        assert space.get("a").body == "new"

    def test_scan_pages_through_one_job_in_key_order(self, space: Space) -> None:
        space.write(*(create(key) for key in ("c", "", "ab", "a", "b")), create("aa", job=JOB + "2"))
        assert space.scan(limit=2) == ["", "a"]
        assert space.scan(after="a", limit=2) == ["ab", "b"]
        assert space.scan(after="b", limit=2) == ["c"]
        assert space.scan(after="c") == space.scan("missing") == []
        assert space.scan(after="") == ["a", "ab", "b", "c"]
        assert space.scan(after="aa", limit=1) == ["ab"]
        assert space.store.scan(space.name, JOB, limit=1) == [space.get("")]

    def test_scan_keeps_to_its_prefix(self, space: Space) -> None:
        space.write(*(create(key) for key in ("a", "b", "b1", "b2", "c")))
        assert space.scan(prefix="b") == space.scan(prefix="b", after="") == ["b", "b1", "b2"]
        assert space.scan(prefix="b", after="b") == ["b1", "b2"]
        assert space.scan(prefix="b", after="b2") == space.scan(prefix="b", after="z") == []

    def test_held_gives_live_and_expired_leases(self, space: Space) -> None:
        store, name = space.store, space.name
        space.write(create("other", job="other"), create("waiting", FUTURE))
        [other] = space.claim().records
        live, expired = space.hold("live"), space.abandon("expired")
        assert sorted(store.held(name, limit=10), key=lambda record: record.key) == [expired, live, other]
        assert sorted(keys(store.held(name, job=JOB, limit=2))) == ["expired", "live"]
        assert store.held(name, job="other", limit=1) == [other]
        assert len(store.held(name, limit=2)) == 2

    def test_peek_gives_each_lanes_earliest_without_claiming(self, space: Space) -> None:
        held = space.hold("held")
        space.write(
            create("a", NEVER),
            create("b", FUTURE),
            create("c", PAST + 1),
            create("d", NEVER, lane="idle"),
            create("e", lane="unasked"),
        )
        records = space.store.peek(space.name, [LANE, "idle", "empty"], 3)
        assert [record for record in records if record.lane == LANE] == [space.get("c"), held, space.get("b")]
        assert keys(record for record in records if record.lane != LANE) == ["d"]
        assert keys(space.claim().records) == ["c"]

    def test_count_counts_what_wakes_by_each_lanes_time(self, space: Space) -> None:
        held = space.hold("held")
        space.write(*(create(f"{lane}{offset}", PAST + offset, lane=lane) for lane in "xyz" for offset in range(5)))
        lanes = {"x": PAST + 1, "y": NEVER, "z": PAST - 1, LANE: held.lease_until - 1, "empty": NEVER}
        assert space.store.count(space.name, lanes, 4) == {"x": 2, "y": 4, "z": 0, LANE: 0, "empty": 0}
        assert space.store.count(space.name, {LANE: held.lease_until}, 4) == {LANE: 1}

    def test_purging_a_job_spares_the_others(self, space: Space) -> None:
        space.hold("held")
        spared = row(1, job=JOB + "2")
        space.write(create("a", FUTURE, job=spared.job, lane="spared", rows=[spared]), create("b", rows=[row(2)]))
        space.purge(JOB)
        assert space.scan() == []
        assert space.store.held(space.name, limit=10) == []
        assert space.wakes() == {"spared": FUTURE}
        assert space.history() == [spared]

    def test_purge_works_in_steps_and_counts_them(self, space: Space) -> None:
        space.write(*(create(str(number), job=f"job{number % 2}") for number in range(30)))
        space.log(*(row(number, job="rows only") for number in range(30)))
        steps = list(iter(lambda: space.store.purge(space.name, None, 10), 0))
        assert sum(steps) == 60
        assert max(steps) <= 20
        assert (space.wakes(), space.history(), space.scan("job0"), space.scan("job1")) == ({}, [], [], [])

    def test_a_closed_store_opens_again(self, space: Space) -> None:
        space.write(create("a"))
        space.store.close()
        space.store.close()
        assert keys(space.claim().records) == ["a"]
