"""What MongoDB's calls cost: how many commands, and, by `explain`, how much of a large store each reads."""

import pytest

from tests.support.mongodb import LEASE, Tap, claim, delete, insert, new_op
from tickonce.stores import ABSENT, NEVER, Change, HistoryQuery, Row, Want

SIZE = 2_000
NAMESPACE = "large"
LANES = [f"lane-{number}" for number in range(4)]
ENVELOPE = {"lsid", "maxTimeMS", "writeConcern", "readConcern"}


@pytest.fixture(scope="module")
def tap(mongodb_server):
    with Tap(mongodb_server.url, "cost") as tap:
        yield fill(tap)


def fill(tap):
    """Store many waiting records, tombstones and rows, behind which lie the few that the tests ask for."""
    rows = [Row("job", f"{n:05}", "succeeded", 1_000 + n, n, n, "") for n in range(SIZE)]
    rare = [Row("job", "old", "failed", 1, 0, 0, ""), Row("quiet", "", "succeeded", 2, 0, 0, "")]
    waiting = [insert(f"{n:05}", lane=LANES[n % 4], due_at=NEVER - n) for n in range(SIZE)]
    gone = [insert(f"{n:05}", job="gone") for n in range(SIZE // 4)]
    tap.store.commit(NAMESPACE, "fill", [*waiting, *gone, insert("due", lane=LANES[0], rows=rows + rare)])
    tap.store.commit(NAMESPACE, new_op(), [Change("gone", change.key, "fill", None) for change in gone])
    return tap


def explain(tap, command):
    body = {name: value for name, value in command.items() if name[0] != "$" and name not in ENVELOPE}
    statements = next((name for name in ("updates", "deletes") if name in body), None)
    bodies = [{**body, statements: [statement]} for statement in body[statements]] if statements else [body]
    return [tap.database.command("explain", body, verbosity="executionStats") for body in bodies]


def values_of(name, tree):
    if isinstance(tree, dict):
        yield from [tree[name]] if name in tree else []
        tree = list(tree.values())
    if isinstance(tree, list):
        for branch in tree:
            yield from values_of(name, branch)


CALLS = {
    "claim": lambda store: store.claim(NAMESPACE, new_op(), [Want(lane, 1_000, "") for lane in LANES], 0, ABSENT),
    "claim again": lambda store: store.claim(NAMESPACE, new_op(), [Want(LANES[0], 5, "")], 0, ABSENT, replay=True),
    "commit": lambda store: store.commit(
        NAMESPACE, new_op(), [Change("job", "00001", "fill", "new", LANES[1], spawn=[insert("spawn", due_at=NEVER)])]
    ),
    "conflict": lambda store: store.commit(NAMESPACE, new_op(), [insert("00002"), insert("00003")]),
    "renew": lambda store: store.renew(NAMESPACE, [("job", "00004", 1)], LEASE),
    "lanes": lambda store: store.lanes(NAMESPACE),
    "read": lambda store: store.read(NAMESPACE, [("job", "01000")]),
    "scan": lambda store: store.scan(NAMESPACE, "job", prefix="01", after="01500", limit=5),
    "scan past tombstones": lambda store: store.scan(NAMESPACE, "gone", limit=5),
    "held": lambda store: store.held(NAMESPACE, job="job", limit=5),
    "peek": lambda store: store.peek(NAMESPACE, LANES, 5),
    "count": lambda store: store.count(NAMESPACE, dict.fromkeys(LANES, NEVER), 5),
    "history": lambda store: store.history(NAMESPACE, HistoryQuery(before=(1_500, 0), limit=5)),
    "history of a job": lambda store: store.history(NAMESPACE, HistoryQuery(job="job", before=(1_500, 0), limit=5)),
    "history of a quiet job": lambda store: store.history(NAMESPACE, HistoryQuery(job="quiet")),
    "history of a status": lambda store: store.history(NAMESPACE, HistoryQuery(statuses=["failed", "lost"])),
    "latest": lambda store: store.latest(NAMESPACE, ["job", "quiet"], ["succeeded", "failed"], 5),
    "prune": lambda store: store.prune(NAMESPACE, "job", "succeeded", keep=5, before=0, limit=5),
    "purge": lambda store: store.purge(NAMESPACE, "gone", 5),
}


def most_read_by(tap, name):
    """Give the most index entries or documents that one step of a call reads."""
    commands = [
        command
        for command in tap.sent_by(lambda: CALLS[name](tap.store))
        if next(iter(command)) not in ("hello", "insert")
    ]
    plans = [explain(tap, command) for command in commands]
    return max(*values_of("totalKeysExamined", plans), *values_of("totalDocsExamined", plans))


@pytest.mark.parametrize("name", CALLS)
def test_a_call_reads_little_of_a_large_store(tap, name):
    assert most_read_by(tap, name) <= 30


def test_the_history_of_a_key_is_filtered_in_the_index(tap):
    commands = tap.sent_by(lambda: tap.store.history(NAMESPACE, HistoryQuery(job="job", key="old", tick=0)))
    assert max(values_of("totalDocsExamined", explain(tap, commands[-1]))) == 1


def test_a_poll_is_one_command_that_skips_from_lane_to_lane(tap):
    [command] = tap.sent_by(lambda: tap.store.lanes(NAMESPACE))
    assert "DISTINCT_SCAN" in values_of("stage", explain(tap, command))


@pytest.mark.parametrize(
    "sizes", [(9, 2, 2), (2, 9, 2), (2, 2, 9), (5, 0, 9), (4, 4, 4), (3, 3, 3), (1, 0, 1)], ids=str
)
def test_a_long_lane_does_not_crowd_out_the_others_that_one_query_reads(tap, namespace, sizes):
    lanes = dict(zip("abc", sizes, strict=True))
    records = [insert(f"{lane}{n}", lane=lane, due_at=n) for lane, size in lanes.items() for n in range(size)]
    tap.store.commit(namespace, new_op(), records)
    expected = [change.key for change in records if change.due_at < 2]
    assert sorted(record.key for record in tap.store.peek(namespace, "cba", 2)) == expected
    claimed = tap.store.claim(namespace, new_op(), [Want(lane, 2, "") for lane in "cba"], LEASE, ABSENT)
    assert sorted(record.key for record in claimed.records) == expected
    assert claimed.wakes == {lane: 2 for lane, size in lanes.items() if size > 2}


def test_a_batch_takes_as_few_commands_as_one_record(tap, namespace):
    store, lanes = tap.store, [f"lane-{number}" for number in range(100)]
    assert len(tap.sent_by(lambda: store.commit(namespace, new_op(), [insert("alone")]))) == 2
    assert len(tap.sent_by(lambda: claim(store, namespace))) == 3
    inserts = [insert(f"{lane}/{number}", lane=lane) for lane in lanes for number in range(3)]
    assert len(tap.sent_by(lambda: store.commit(namespace, new_op(), inserts))) == 2
    wants = [Want(lane, 3, lane) for lane in lanes]
    assert len(tap.sent_by(lambda: store.claim(namespace, new_op(), wants, LEASE, ABSENT))) == 3
    held = store.held(namespace, limit=1_000)
    assert len(held) == 301
    leases = [(record.job, record.key, record.token) for record in held]
    assert len(tap.sent_by(lambda: store.renew(namespace, leases, LEASE))) == 1
    deletes = [delete(record, rows=[Row("job", record.key, "ok", 1, n, 1, "")]) for n, record in enumerate(held)]
    assert len(tap.sent_by(lambda: store.commit(namespace, new_op(), deletes))) == 4
