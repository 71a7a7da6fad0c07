"""Finding the store, starting and stopping, `.aio`, and what is left afterwards."""

import asyncio
import inspect
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.support.inprocess import HOURLY, heard, hour
from tests.support.waiting import wait_until
from tickonce import ConfigurationError, RunSucceeded, Scheduler, SchedulerError, StoreError, every


def test_importing_and_declaring_load_no_driver_no_cli_and_no_asyncio():
    script = (
        "import sys, tickonce\n"
        "tickonce.Scheduler('memory://').job('job', tickonce.every('1s'))(lambda: None)\n"
        "print(*sys.modules)"
    )
    loaded = set(subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout.split())
    heavy = {"asyncio", "sqlite3", "psycopg", "redis", "pymongo", "typer", "rich", "fastapi", "pydantic", "pickle"}
    assert "tickonce" in loaded
    assert not loaded & {*heavy, "tickonce.cli", "tickonce.web", "tickonce.worker"}


def test_with_no_store_it_fails_clearly_at_first_use(monkeypatch):
    monkeypatch.delenv("TICKONCE_URL", raising=False)
    scheduler = Scheduler()
    job = scheduler.job("job")(lambda: None)
    for use in (scheduler.start, scheduler.run, scheduler.ping, scheduler.history, job.once):
        with pytest.raises(ConfigurationError, match="TICKONCE_URL"):
            use()
    assert scheduler.shutdown() is True


@pytest.mark.parametrize("own", [{}, {"namespace": "shop"}])
def test_a_scheduler_that_differs_from_the_namespace_variable_uses_no_store(monkeypatch, tmp_path, own):
    monkeypatch.setenv("TICKONCE_URL", url := f"sqlite:///{tmp_path}/jobs.db")
    monkeypatch.setenv("TICKONCE_NAMESPACE", "staging")
    scheduler = Scheduler(**own)
    for use in (scheduler.start, scheduler["billing"].once, lambda: Scheduler(url, **own)):
        with pytest.raises(ConfigurationError, match=f"is 'staging'.* is '{scheduler.namespace}'"):
            use()
    assert not (tmp_path / "jobs.db").exists()
    staging = Scheduler(namespace="staging")
    assert staging.ping() > 0
    staging.shutdown()


def test_the_namespace_variable_leaves_a_store_in_memory_alone(monkeypatch):
    monkeypatch.setenv("TICKONCE_NAMESPACE", "staging")
    scheduler = Scheduler("memory://")
    scheduler["billing"].once(key="kept")
    assert scheduler.namespace == "default" and scheduler["billing"].get("kept")


def test_the_store_comes_from_configure_or_else_the_environment_at_first_use(monkeypatch, tmp_path):
    from_environment, configured = Scheduler(), Scheduler()
    monkeypatch.setenv("TICKONCE_URL", f"sqlite:///{tmp_path}/environment.db")
    configured.configure(store=f"sqlite:///{tmp_path}/configured.db")
    for scheduler, name in ((configured, "configured"), (from_environment, "environment")):
        scheduler.job("job", HOURLY)(lambda: None)
        assert not (tmp_path / f"{name}.db").exists()
        assert scheduler.ping() > 0
        assert (tmp_path / f"{name}.db").exists()
        scheduler.store.close()


def test_the_store_cannot_change_under_a_running_worker(cluster):
    with pytest.raises(ConfigurationError, match="running"):
        cluster.worker(cluster.spy()).configure(store="memory://")


def test_start_and_shutdown_are_repeatable_and_it_can_start_again(cluster):
    worker = cluster.scheduler()
    worker.job("job", HOURLY)(cluster.spy())
    assert worker.shutdown() is True
    for number in (1, 2):
        with worker as entered:
            cluster.start(worker)
            assert entered is worker
            assert [each.id for each in worker.workers()] == [worker.worker.id]
            cluster.go_to(hour(number))
            cluster.ended(number)
        assert (worker.shutdown(), worker.worker.healthy, worker.workers()) == (True, False, [])
    cluster.go_to(hour(3))
    assert len(worker.history()) == 2


@pytest.mark.parametrize("how", ["async with", "lifespan"])
def test_it_starts_again_on_a_new_event_loop(cluster, how):
    worker, loops = cluster.scheduler(), []

    @worker.job("job")
    async def job():
        loops.append(asyncio.get_running_loop())

    async def app(number):
        async with worker if how == "async with" else worker.lifespan(object()):
            await job.once.aio()
            await asyncio.to_thread(cluster.ended, number)
        assert loops[-1] is asyncio.get_running_loop()
        await asyncio.sleep(0)
        assert asyncio.all_tasks() == {asyncio.current_task()}

    for number in (1, 2):
        asyncio.run(app(number))
    assert worker.workers() == []


def test_leaving_async_with_waits_for_a_coroutine_that_needs_the_loop(cluster):
    worker = cluster.scheduler()

    async def app():
        started = asyncio.Event()

        @worker.job("job")
        async def job(run):
            started.set()
            while not run.stopping:
                await asyncio.sleep(0.001)

        async with worker:
            await job.once.aio()
            await started.wait()

    asyncio.run(app())
    assert [row.status for row in worker.history()] == ["succeeded"]


def test_run_blocks_until_shutdown_and_puts_the_signal_handlers_back(cluster):
    worker = cluster.scheduler()
    worker.job("job")(lambda: worker.shutdown()).once()
    before = [signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGINT)]
    assert worker.run() is True
    assert [row.status for row in worker.history()] == ["succeeded"]
    assert [signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGINT)] == before


def test_run_works_off_the_main_thread(cluster):
    worker = cluster.scheduler()
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(worker.run)
        wait_until(lambda: worker.worker.healthy, "the start")
        assert not running.done()
        worker.shutdown()
        assert running.result() is True


def test_a_store_that_is_down_at_start_is_reported_and_tried_again(cluster, monkeypatch):
    monkeypatch.setattr("tickonce.cluster.namespace.CLIENT_PATIENCE", 0)
    spy, worker = cluster.spy(), cluster.scheduler()
    worker.job("job", every("10ms"))(spy)
    errors = heard(worker, SchedulerError)
    worker.store.cut()
    worker.start()
    assert "The link is cut" in wait_until(lambda: errors, "the report")[0].message
    assert not worker.worker.healthy
    with pytest.raises(StoreError):
        worker.ping()
    worker.store.restore()
    spy.started()
    wait_until(lambda: worker.worker.healthy, "the recovery")


def test_a_job_declared_after_the_start_runs(cluster):
    worker, spy = cluster.start(cluster.scheduler()), cluster.spy()
    worker.job("late", every("10ms"))(spy)
    assert spy.started().job == "late"


def test_a_scheduler_that_is_not_started_runs_nothing(cluster):
    spy, client = cluster.spy(), cluster.scheduler()
    run_id = client.job("job", HOURLY)(spy).trigger()
    cluster.worker(cluster.spy(), name="other")
    cluster.settle()
    assert (spy.runs, client["job"].get().queued) == ([], (run_id,))
    cluster.start(client)
    assert spy.started().id == run_id


def test_every_call_that_touches_the_store_has_aio(cluster):
    on_scheduler = (
        "start shutdown ping now history attempts schedules jobs workers problems retry abort pause_all resume_all "
        "delete_all set_interval set_timeout set_immediate clear"
    )
    on_job = "schedule once schedule_many unschedule get trigger backfill pause resume remove"
    for owner, names in ((cluster.client, on_scheduler), (cluster.client["job"], on_job)):
        for name in names.split():
            call = getattr(owner, name)
            assert inspect.iscoroutinefunction(call.aio), name
            assert call.__doc__, name
    assert "key" in inspect.signature(cluster.client["job"].once).parameters


def test_aio_leaves_the_loop_free_and_gives_the_same_results_and_errors(cluster):
    job = cluster.client["job"]

    async def app():
        cluster.client.store.freeze()
        scheduling = asyncio.create_task(job.once.aio(key="k"))
        await asyncio.sleep(0.01)
        assert not scheduling.done()
        cluster.client.store.restore()
        assert await scheduling == "k"
        assert await job.unschedule.aio("k") is True
        with pytest.raises(ValueError, match="soon"):
            await job.once.aio(delay="soon")

    asyncio.run(app())


def test_nothing_is_left_open_after_shutdown(store_url, namespace, tmp_path):
    def descriptors():
        process = psutil.Process()
        files = {each.path for each in process.open_files() if each.path.startswith(str(tmp_path.resolve()))}
        return files | {each.laddr for each in process.net_connections("all")}

    async def coroutine(): ...

    threads, opened = set(threading.enumerate()), descriptors()
    scheduler = Scheduler(store_url, namespace=namespace)
    succeeded = heard(scheduler, RunSucceeded)
    with scheduler:
        scheduler.job("async")(coroutine).once()
        scheduler.job("def")(lambda: None).once()
        scheduler.command("command", ["true"]).once()
        wait_until(lambda: len(succeeded) == 3, "the runs")
        assert descriptors() - opened
    wait_until(lambda: set(threading.enumerate()) <= threads, "the threads to end")
    wait_until(lambda: descriptors() <= opened, "the connections to close")


def test_shutdown_closes_a_clients_connections(tmp_path):
    client = Scheduler(f"sqlite:///{tmp_path / 'jobs.db'}")
    client["mail"].once(delay="1h")
    assert (tmp_path / "jobs.db-wal").exists()
    assert client.shutdown() is True
    assert not (tmp_path / "jobs.db-wal").exists()  # which SQLite removes with its last connection


@pytest.mark.parametrize("listener_is", ["waiting", "connecting"])
def test_the_store_is_closed_before_shutdown_returns_and_never_under_the_apps_next_call(monkeypatch, listener_is):
    scheduler, happened, threads = Scheduler("memory://"), [], set(threading.enumerate())
    subscribe = scheduler.store.subscribe

    def connect(namespace):
        happened.append("connecting")
        if listener_is == "connecting":
            wait_until(lambda: not scheduler.workers(), "the worker to leave")
        happened.append("waiting")
        return subscribe(namespace)

    monkeypatch.setattr(scheduler.store, "subscribe", connect)
    monkeypatch.setattr(scheduler.store, "close", lambda: happened.append("closed"))
    with scheduler:
        wait_until(lambda: listener_is in happened, "the listener")
    happened.append("returned")
    wait_until(lambda: set(threading.enumerate()) <= threads, "the threads to end")
    assert happened == ["connecting", "waiting", "closed", "returned"]
