"""Workers that die, freeze or block."""

import signal
from datetime import timedelta

from tests.faults.fleet import SLACK, freeze, on, wait_for_error, waiting_out
from tests.support.waiting import wait_until


@on("postgres")
def test_a_killed_workers_tick_is_taken_over_or_under_at_most_once_recorded_as_lost(fleet):
    jobs = {"held": {"missed": "skip", "grace": "1ms"}, "held_async": {"delivery": "at_most_once"}}
    victim = fleet.start(jobs, lease=fleet.short_lease, worker_id="victim")
    for job in jobs:
        fleet.client[job].once()
        fleet.wait_for(job)
    fleet.start(jobs, worker_id="heir", poll=1).ask("open_gate")

    victim.kill()
    killed_at = fleet.client.now()
    fleet.wait_for_success("held")

    lost, taken = fleet.attempts("held")
    assert (lost.status, lost.worker) == ("lost", "victim")
    assert (taken.id, taken.attempt, taken.cause, taken.worker) == (lost.id, 2, "takeover", "heir")
    lease = timedelta(seconds=fleet.short_lease)
    assert lost.started_at + lease <= taken.started_at <= killed_at + lease + timedelta(seconds=1) + SLACK
    first, second = fleet.lines("held")
    assert second.token > first.token

    wait_until(lambda: fleet.attempts("held_async")[0].finished_at, "the at-most-once tick to be given up")
    assert fleet.statuses("held_async") == ["lost"]
    assert [(problem.job, problem.kind) for problem in fleet.client.problems()] == [("held_async", "lost")]
    assert len(fleet.lines("held_async")) == 1


def test_a_worker_that_froze_past_its_lease_cannot_renew_save_or_commit(fleet):
    jobs = {"saves_late": {}}
    job = fleet.client["saves_late"]
    sleeper = fleet.start(jobs, lease=fleet.short_lease, worker_id="sleeper")
    job.trigger()
    fleet.wait_for("saves_late")
    freeze(sleeper, fleet.url)
    heir = fleet.spawn(jobs, worker_id="heir")
    fleet.wait_for("saves_late", count=2)

    def stored():
        return fleet.client.store.read(fleet.client.namespace, [("saves_late", "")])

    before = stored()
    sleeper.send(signal.SIGCONT)
    sleeper.ask("open_gate")
    wait_for_error(sleeper, "lost its lease, so its end")
    assert [(line.worker, line.detail) for line in fleet.lines("saves_late", "refused")] == [("sleeper", True)]
    assert stored() == before
    assert fleet.statuses("saves_late") == ["lost", "running"]

    heir.ask("open_gate")
    fleet.wait_for_success("saves_late")
    assert [(row.worker, row.status) for row in fleet.attempts("saves_late")] == [
        ("sleeper", "lost"),
        ("heir", "succeeded"),
    ]
    assert "heir ended" in stored()[0].body


@on("redis")
def test_a_tick_that_kills_every_worker_fails_and_its_neighbours_succeed(fleet):
    jobs = {"poison": {}, "neighbour": {}}
    for _ in range(50):
        fleet.client["neighbour"].once()
    fleet.client["poison"].once(args={"neighbours": 50})
    workers = []

    def is_over():
        if not workers or workers[-1].exit_code is not None:
            workers.append(fleet.spawn(jobs, lease=0.5))
        succeeded = fleet.client.history("neighbour", status="succeeded")
        return len(succeeded) == 50 and fleet.client.history("poison", status="failed")

    wait_until(is_over, "every tick to end", 120)
    assert fleet.statuses("poison") == ["lost"] * 5 + ["failed"]
    assert {worker.exit_code for worker in workers[:-1]} == {7}
    first_worker = fleet.lines("poison")[0].worker
    assert len({line.key for line in fleet.lines("neighbour") if line.worker == first_worker}) == 50
    assert [(problem.job, problem.kind) for problem in fleet.client.problems()] == [("poison", "failing")]


@on("redis")
def test_the_lease_is_renewed_while_a_handler_blocks_the_event_loop(fleet):
    jobs = {"blocks_the_loop": {}}
    holder = fleet.start(jobs, lease=fleet.short_lease)
    fleet.client["blocks_the_loop"].once()
    fleet.wait_for("blocks_the_loop")
    with waiting_out(fleet.short_lease * 1.5):
        fleet.start(jobs)
    holder.ask("open_gate")
    fleet.wait_for_success("blocks_the_loop")
    assert fleet.statuses("blocks_the_loop") == ["succeeded"]
    assert len(fleet.lines("blocks_the_loop")) == 1
