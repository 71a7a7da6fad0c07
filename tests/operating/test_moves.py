"""`export`, `import` and `rename`."""

import io
from contextlib import closing
from datetime import timedelta
from itertools import count

import pytest
from msgspec.structs import replace

from tests.conftest import SHARED_STORES, url_for
from tests.support.inprocess import Cluster
from tests.support.waiting import wait_until
from tickonce import InvalidValue, Scheduler, cron, every
from tickonce.moves import carrying, exporting
from tickonce.moves.files import Reader
from tickonce.moves.importing import Import
from tickonce.moves.renaming import Rename
from tickonce.stores import open_store


def nothing(count):
    pass


def bill(run, amount=0):
    run.save({"amount": amount, "token": run.token})
    if run.key.startswith("bad"):
        raise ValueError("declined ✗\n" + "a long explanation " * 50)


def fill(cluster):
    """Give a job some of everything, and stop its worker."""
    worker, job = cluster.worker(bill, every("7d"), on_failure="hold", missed="all"), cluster.client["job"]
    job.schedule_many({key: (every("30d"), {"amount": 5}) for key in ("good", "paused", "مرحبا")})
    job.pause("paused", reason="disputed", until="9d")
    job.trigger("good")
    job.once(key="bad")
    cluster.ended(2)
    worker.shutdown()
    job.schedule(cron("0 0 * * *"), key="behind")
    job.backfill(cluster.now() - timedelta(days=3), cluster.now(), "behind")
    job.pause(reason="moving")
    return cluster.client


def picture(scheduler, job="job"):
    [info] = scheduler.jobs([job])
    schedules = [replace(each, next_at=None) for each in scheduler.schedules(job)]
    seen = (
        schedules,
        scheduler.history(job),
        info.pauses,
        info.rules,
        [p for p in info.problems if p.kind == "failing"],
    )
    return repr(seen).replace(f"'{job}", "'job")


def exported(scheduler):
    exporting.export(scheduler.core.namespace, file := io.BytesIO(), nothing)
    return file.getvalue()


def load(scheduler, data, advance=nothing):
    checked = Import(scheduler.core.namespace, Reader(io.BytesIO(data), "the file"), nothing)
    if not checked.was_done:
        checked.write("the file", advance)
    return not checked.was_done


@pytest.fixture(params=SHARED_STORES)
def target(request, namespace):
    url = url_for(request) + ("?timeoutMS=120000" if request.param == "mongodb" else "")
    with closing(open_store(url)) as store, closing(Cluster(store, f"{namespace}-new")) as made:
        yield made


@pytest.fixture
def source(cluster):
    cluster.clock.set(Scheduler("memory://").now())
    return fill(cluster)


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(carrying, "_BATCH_BYTES", 1)


@pytest.mark.parametrize("store", SHARED_STORES, indirect=True)
def test_a_namespace_moves_whole_between_any_two_stores(store_cluster, target):
    source = fill(store_cluster)
    assert load(target.client, data := exported(source)) and not load(target.client, data)
    assert picture(target.client) == picture(source) and "a long explanation" in picture(source)
    assert target.client.audit()[1:] == source.audit() and target.client.audit()[0].action == "import"
    target.worker(bill, every("7d"), on_failure="hold", missed="all")
    target.client["job"].trigger("good")
    target.ended(6)
    assert target.client["job"].get("good").state["token"] > source["job"].get("good").state["token"]
    assert target.client["job"].get().next_tick_at == source["job"].get().next_tick_at


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: b"", "cut short"),
        (lambda data: data[: len(data) // 2], "cut short"),
        (lambda data: b"".join(data.splitlines(True)[:-1]), "last line is missing"),
        (lambda data: data.replace(b"disputed", b"disputeD"), "has changed"),
        (lambda data: data[:30], "line 1, is damaged or cut short"),
        (lambda data: data + data, "another export"),
        (lambda data: data.decode().encode("utf-16"), "no longer UTF-8"),
        (lambda data: data.replace(b'"format":1', b'"format":9', 1), "has format 9"),
    ],
)
def test_a_bad_file_changes_nothing(source, spoil, message):
    other = Scheduler("memory://")
    with pytest.raises(InvalidValue, match=message):
        load(other, spoil(exported(source)))
    assert not other.store.lanes("default").wakes


def test_a_file_may_have_been_through_windows(source):
    load(other := Scheduler("memory://"), b"\xef\xbb\xbf" + exported(source).replace(b"\n", b"\r\n\r\n"))
    assert picture(other) == picture(source)


def test_a_clash_changes_nothing_but_a_schedule_that_was_only_declared_gives_way(source):
    data = exported(source)
    with closing(Cluster(open_store("memory://"))) as other:
        worker = other.worker(bill, every("7d"), on_failure="hold", missed="all")
        with pytest.raises(InvalidValue, match="is alive"):
            load(other.client, data)
        worker.shutdown()
        other.client["job"].once(key="paused", delay="1d")
        before = picture(other.client)
        with pytest.raises(InvalidValue, match="another schedule with key 'paused'"):
            load(other.client, data)
        assert picture(other.client) == before
        other.client["job"].unschedule("paused")
        load(other.client, data)
        assert picture(other.client) == picture(source)


def test_a_store_whose_clock_is_behind_is_refused(cluster):
    with pytest.raises(InvalidValue, match="fencing tokens would shrink"):
        load(Scheduler("memory://"), exported(fill(cluster)))


def test_a_run_under_way_is_taken_over_in_the_copy(cluster):
    cluster.clock.set(Scheduler("memory://").now())
    cluster.worker(spy := cluster.spy(blocked=True))
    cluster.client["job"].once(key="k")
    run_id = spy.started().id
    with closing(Cluster(open_store("memory://"))) as other:
        load(other.client, exported(cluster.client))
        other.worker(other.spy())
        assert [(run.id, run.status) for run in other.ended(2)] == [(run_id, "lost"), (run_id, "succeeded")]


def cut_at(store, monkeypatch, number):
    """Make one commit go through, and then fail as if the process had died."""
    commit, calls = store.commit, count(1)

    def cut(*args, **kwargs):
        answer = commit(*args, **kwargs)
        if next(calls) == number:
            raise KeyboardInterrupt
        return answer

    monkeypatch.setattr(store, "commit", cut)


def test_an_import_goes_on_wherever_it_was_cut_short(source, monkeypatch, small_batches):
    data = exported(source)
    for number in count(1):
        cut_at((other := Scheduler("memory://")).store, monkeypatch, number)
        try:
            load(other, data)
            break
        except KeyboardInterrupt:
            load(other, data)
            assert picture(other) == picture(source), number
    assert number > 20


def test_a_rename_moves_everything(store_cluster):
    client = fill(store_cluster)
    before = picture(client)
    Rename(client.core.namespace, "job", "billing", new_ids=True).carry_out(nothing)
    assert picture(client, "billing") == before and [job.name for job in client.jobs()] == ["billing"]
    assert client.history("job") == [] and client.audit("billing")[0].detail == "from job"
    store_cluster.worker(spy := store_cluster.spy(), every("7d"), name="billing")
    client["billing"].retry_failed()
    wait_until(lambda: {run.key for run in spy.runs} == {"bad", "behind"}, "the retry and the backfill")


def test_a_rename_carries_out_an_unschedule_that_came_before_it(store_cluster):
    client = store_cluster.client
    client["job"].schedule_many(dict.fromkeys(("leaves", "stays"), every("30d")))
    store_cluster.worker(bill, name="billing")["billing"].pause()
    client["billing"].unschedule("leaves")
    Rename(client.core.namespace, "job", "billing").carry_out(nothing)
    assert [(each.job, each.key) for each in client.schedules()] == [("billing", "stays")]


def test_a_key_that_is_unscheduled_and_scheduled_under_the_new_name_in_mid_rename_stays(cluster):
    client = cluster.client
    client["job"].schedule(every("30d"), key="old")
    cluster.worker(bill, name="billing")["billing"].pause()

    def sign_up(count):
        if client["billing"].get("new") is None:
            client["billing"].unschedule("new")
            client["billing"].schedule(every("30d"), key="new")

    Rename(client.core.namespace, "job", "billing").carry_out(sign_up)
    assert [each.key for each in client.schedules("billing")] == ["new", "old"]


def test_a_rename_goes_on_wherever_it_was_cut_short(source, monkeypatch, small_batches):
    data = exported(source)
    for number in count(1):
        with closing(Cluster(open_store("memory://"))) as other:
            load(other.client, data)
            other.worker(bill, every("7d"), name="billing", on_failure="hold", missed="all").shutdown()
            cut_at(other.store, monkeypatch, number)
            try:
                Rename(other.client.core.namespace, "job", "billing", new_ids=True).carry_out(nothing)
                break
            except KeyboardInterrupt:
                Rename(other.client.core.namespace, "job", "billing", new_ids=True).carry_out(nothing)
                assert picture(other.client, "billing") == picture(source), number
    assert number > 10


def test_a_rename_refuses_a_live_worker_and_a_clash(cluster):
    worker, client = cluster.worker(bill), cluster.client
    for name in ("job", "billing"):
        client[name].once(key="k", delay="1d", args={"amount": len(name)})
    with pytest.raises(InvalidValue, match="is alive"):
        Rename(client.core.namespace, "job", "billing").carry_out(nothing)
    worker.shutdown()
    with pytest.raises(InvalidValue, match="both have a schedule with key 'k'"):
        Rename(client.core.namespace, "job", "billing").carry_out(nothing)
    assert [each.args["amount"] for each in client.schedules()] == [7, 3]


def test_a_rename_does_not_merge_into_a_job_that_is_in_use(cluster):
    worker, client = cluster.worker(bill, name="billing"), cluster.client
    client["job"].once(key="reminder", delay="1d")
    client["billing"].once()
    cluster.ended(job="billing")
    with pytest.raises(InvalidValue, match="has a history of its own"):
        Rename(client.core.namespace, "job", "billing").carry_out(nothing)
    worker["billing"].pause()
    Rename(client.core.namespace, "job", "billing").carry_out(nothing)
    assert client["billing"].get("reminder")


def test_a_renamed_step_runs_once_for_each_success_of_its_parent(cluster):
    client, spy = cluster.client, cluster.spy()

    def deploy(step):
        scheduler = cluster.scheduler()
        scheduler.job(step, after=scheduler.job("job")(bill))(spy)
        scheduler[step].pause()
        return cluster.start(scheduler)

    for count_so_far, step in enumerate(("old", "new"), 1):
        worker = deploy(step)
        client["job"].once(key="k", delay="1ms")
        cluster.ended(count_so_far)
        if step == "old":
            worker.shutdown()
    with pytest.raises(InvalidValue, match="tickonce pause job --wait"):
        Rename(client.core.namespace, "old", "new").carry_out(nothing)
    client["job"].pause()
    for name, delay in (("old", "1h"), ("new", "2h")):
        client[name].once(key="z", delay=delay)
    before = list(client.core.namespace.scan("new"))
    with pytest.raises(InvalidValue, match="both have a schedule with key 'z'"):
        Rename(client.core.namespace, "old", "new").carry_out(nothing)
    assert list(client.core.namespace.scan("new")) == before
    client["new"].unschedule("z")
    Rename(client.core.namespace, "old", "new").carry_out(nothing)
    client["new"].resume(catch_up=True)
    assert [run.scheduled_at for run in cluster.ended(2, "new")] == [run.scheduled_at for run in cluster.ended(2)]
