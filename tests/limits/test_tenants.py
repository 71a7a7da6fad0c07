"""`Limit(per=)`, several limits on a job, and `Retry(limit=)`."""

import threading
from collections import Counter, defaultdict
from datetime import timedelta
from uuid import UUID

import pytest

from tests.support.waiting import wait_until
from tickonce import InvalidValue, Limit, Retry, Scheduler, at, every
from tickonce.cluster import limits
from tickonce.diagnosis import why
from tickonce.policy.deploys import LIMITS
from tickonce.testing import Harness


class Shop:
    """Jobs that take a tenant, under a harness."""

    def __init__(self, **limits_by_job):
        self.scheduler, self.raises = Scheduler("memory://"), {}
        self.jobs = {name: self.declare(name, limit=limit) for name, limit in limits_by_job.items()}
        self.harness = Harness(self.scheduler)
        self.began, self.count = self.harness.now, 0

    def declare(self, name, **options):
        def handle(run, tenant: str | int = ""):
            if error := self.raises.pop(run.key, None):
                raise error

        return self.scheduler.job(name, **options)(handle)

    def queue(self, job, tenant, count=1, delay=0):
        for _ in range(count):
            self.count += 1
            self.jobs[job].once(key=f"{tenant}-{self.count:04}", args={"tenant": tenant}, delay=delay)

    def starts(self, time):
        """Advance, and return the whole seconds at which each tenant's runs succeeded."""
        found = defaultdict(list)
        for run in self.harness.advance(time):
            if run.status == "succeeded":
                found[run.key.partition("-")[0]].append(int((run.started_at - self.began).total_seconds()))
        return found


def test_each_tenant_has_its_own_rate_and_a_backlog_delays_nobody_else():
    shop = Shop(sync=Limit(rate="2/1m", per="tenant"))
    shop.queue("sync", "big", 1500)
    shop.queue("sync", "small", 3, delay=1)
    assert shop.starts("150s") == {"big": [0, 0, 60, 60, 120, 120], "small": [1, 1, 61]}
    assert {run.attempt for run in shop.scheduler.history()} == {1}


def test_jobs_that_share_a_name_share_each_tenants_count_however_its_value_is_typed():
    quota = Limit(rate="1/1m", per="tenant", name="quota")
    shop = Shop(one=quota, two=quota)
    shop.queue("one", 7)
    shop.queue("two", "7")
    shop.queue("two", "8")
    assert shop.starts("2m") == {"7": [0, 60], "8": [0]}


def test_a_tick_that_waits_for_its_tenant_uses_up_none_of_a_shared_limit():
    crm = Limit(rate="3/1m", name="crm")
    shop = Shop(sync=[crm, Limit(rate="1/1m", per="tenant")], other=crm)
    shop.queue("sync", "big", 50)
    shop.queue("other", "other", 3, delay=1)
    assert shop.starts("65s") == {"big": [0, 60], "other": [1, 1, 61]}


def test_a_tick_that_waits_for_a_shared_limit_uses_up_none_of_its_tenants():
    quota = Limit(rate="2/1h", per="tenant", name="quota")
    shop = Shop(sync=[Limit(rate="1/10m"), quota], other=quota)
    shop.queue("sync", "first")
    shop.queue("sync", "acme", 5, delay=1)
    shop.queue("other", "acme", 2, delay=2)
    assert shop.starts("30m") == {"first": [0], "acme": [2, 2]}


def test_a_backlog_that_its_own_limit_lets_through_takes_turns_at_a_shared_one():
    shop = Shop(sync=[Limit(rate="1/s"), Limit(running=5, per="tenant")])
    shop.queue("sync", "big", 500)
    shop.queue("sync", "small", delay=1)
    assert shop.starts("1m")["small"][0] < 20


def test_two_rates_both_hold():
    shop = Shop(sync=[Limit(rate="2/10s"), Limit(rate="5/1m")])
    shop.queue("sync", "all", 8)
    assert shop.starts("2m") == {"all": [0, 0, 10, 10, 20, 60, 60, 70]}


def test_a_tick_is_skipped_as_limited_and_waiting_uses_up_no_grace():
    shop = Shop()
    job = shop.declare("sync", limit=Limit(rate="1/150s", per="tenant"), missed="skip", grace="1s")
    job.schedule(every("1m"), key="acme", args={"tenant": "acme"})
    runs = shop.harness.advance("4m")
    assert [(run.status, run.reason) for run in runs] == [
        ("succeeded", None),
        ("skipped", "limited"),
        ("succeeded", None),
    ]


def test_an_edit_while_a_tick_waits_moves_it_to_its_new_tenant():
    shop = Shop(sync=Limit(rate="1/1h", per="tenant"))
    shop.queue("sync", "acme", 2)
    assert shop.starts("1m") == {"acme": [0]}
    shop.jobs["sync"].once(key="acme-0002", args={"tenant": "another"})
    assert shop.starts("2h") == {"acme": [60]}


@pytest.mark.parametrize(
    ("per", "expected"), [(None, {"a": [30, 30], "b": [30]}), ("tenant", {"a": [30, 30], "b": [1]})]
)
def test_retry_with_a_limit_holds_back_all_who_share_it(per, expected):
    crm = Limit(running=5, name="crm", per=per)
    shop = Shop(one=crm, two=crm)
    shop.raises["a-0001"] = Retry(after="30s", limit=crm)
    shop.queue("one", "a")
    shop.queue("two", "a", delay=1)
    shop.queue("two", "b", delay=1)
    early = shop.starts("10s")
    assert "'crm'" in (sentence := why(shop.scheduler, "two", "a-0002"))
    assert "has closed until 2024-01-01 00:00:30" in sentence
    assert early | shop.starts("1m") == expected


def test_a_limit_is_closed_for_a_day_at_most():
    crm = Limit(running=1, name="crm")
    shop = Shop(sync=crm)
    shop.raises["a-0001"] = Retry(after="2d", limit=crm)
    shop.queue("sync", "a")
    shop.queue("sync", "b", delay=1)
    assert shop.starts("3d") == {"a": [2 * 86_400], "b": [86_400]}


def test_retry_with_another_jobs_limit_says_that_it_held_nothing_back():
    shop = Shop(sync=Limit(running=1))
    shop.raises["a-0001"] = Retry(after="30s", limit=Limit(running=1, name="crm"))
    shop.queue("sync", "a", 2)
    assert shop.starts("1m") == {"a": [0, 30]}
    assert "its job does not have" in shop.scheduler.history(status="deferred")[0].error


def test_waiting_tenants_are_shown_and_idle_ones_leave_nothing():
    shop = Shop(sync=Limit(rate="1/10m", per="tenant"))
    for tenant in "abc":
        shop.queue("sync", tenant, 1 if tenant == "c" else 2)
    shop.starts("5m")
    [info] = shop.scheduler.jobs()
    assert (info.limit.per, info.limit.tenants_waiting) == ("tenant", 2)
    assert "for its limit (1/10m per tenant)" in info.problems[0].message
    shop.starts("30m")
    namespace = shop.scheduler.core.namespace
    limits.sweep(namespace)
    assert list(namespace.scan(LIMITS)) == []
    assert shop.scheduler.core.worker.slots.gates.all() == []


def test_sweeping_keeps_what_still_counts():
    shop = Shop(sync=Limit(rate="1/10m", per="tenant"))
    shop.queue("sync", "a")
    shop.queue("sync", "a", delay="6m")
    shop.starts("5m")
    limits.sweep(shop.scheduler.core.namespace)
    assert shop.starts("10m") == {"a": [600]}


@pytest.mark.parametrize(
    ("declare", "words"),
    [
        (lambda: Limit(running=1, per=""), "not the name of an arg"),
        (lambda: Limit(running=1, per=["tenant"]), "not the name of an arg"),
        (lambda: Shop(job=Limit(running=1, per="tenat")), "Did you mean 'tenant'"),
        (lambda: Shop(job=[Limit(running=1), 5]), "not a Limit or a list"),
        (lambda: Shop(job=[Limit(running=1, name="a"), Limit(running=2, name="a")]), "two limits named 'a'"),
        (lambda: Shop(a=Limit(running=1, name="a"), b=[Limit(running=1, name="a", per="tenant")]), "different numbers"),
        (lambda: Shop(job=Limit(running=1, per="run")), "takes no such arg"),
        (lambda: Retry(limit="crm"), "not a Limit"),
        (lambda: Retry(after="1799100000"), "seconds since 1970"),
    ],
)
def test_bad_values_are_refused_by_name(declare, words):
    with pytest.raises(InvalidValue, match=words):
        declare()


def test_workers_keep_to_each_tenants_limit_and_to_a_shared_one(make, store_url, namespace):
    lock, running, most, done = threading.Lock(), Counter(), Counter(), []

    def sync(run, tenant: str):
        with lock:
            running.update((tenant, "all"))
            for name in (tenant, "all"):
                most[name] = max(most[name], running[name])
        threading.Event().wait(0.01)
        with lock:
            running.subtract((tenant, "all"))
            done.append(run.key)

    workers = [make(store_url, namespace=namespace) for _ in range(2)]
    for worker in workers:
        job = worker.job("sync", limit=[Limit(running=3), Limit(running=2, per="tenant")])(sync)
    past = workers[0].now() - timedelta(seconds=1)
    tenants = {f"{number:02}": "big" if number < 20 else f"small{number % 2}" for number in range(30)}
    job.schedule_many({key: (at(past), {"tenant": tenant}) for key, tenant in tenants.items()})
    for worker in workers:
        worker.start()
    wait_until(lambda: len(done) >= len(tenants), "every tick")
    assert sorted(done) == sorted(tenants)
    assert most.pop("all") <= 3 and max(most.values()) <= 2
    wait_until(
        lambda: not any(gate.permits for each in workers for gate in each.core.worker.slots.gates.all()), "permits"
    )


def test_a_tenant_is_the_value_that_the_handler_gets():
    scheduler, usual = Scheduler("memory://"), UUID(int=0xABC)

    @scheduler.job("sync", limit=Limit(rate="1/1h", per="tenant"))
    def sync(tenant: UUID = usual): ...

    with Harness(scheduler) as harness:
        for args in ({"tenant": str(usual).upper()}, {"tenant": usual}, {}, {"tenant": UUID(int=1)}):
            sync.once(args=args)
        assert len(harness.advance("1m")) == 2
