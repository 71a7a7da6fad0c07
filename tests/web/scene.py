"""A made-up shop's jobs, on real workers and with an invented past.

`python -m tests.web.scene` draws the dashboard's two pictures in docs/images from it.
"""

import random
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from threading import Event

import msgspec

from tests.support.waiting import wait_until
from tickonce import Scheduler, cron, daily, every, hourly, weekly
from tickonce.policy.formats import Entry
from tickonce.stores import open_store
from tickonce.stores.contract import ABSENT, Change, Row
from tickonce.values.times import DAY, from_ms

WORKERS = ["web-7d9f4-2xk8q", "web-7d9f4-m4tzn", "worker-5c8b6-w9hfd"]
TENANTS = ["acme", "globex", "hooli", "initech", "northwind", "soylent", "umbrella", "vandelay"]
ZONES = ["Asia/Tokyo", "Europe/Paris", "America/New_York", "Australia/Sydney"]
OUTAGE = "ConnectionError: api.rates.example answered 503 Service Unavailable"

# name, description, timetable, usual seconds, options
JOBS = [
    ("billing:invoices", "Charge the day's renewals", daily("00:00"), 250, {"missed": "all", "retries": 3}),
    ("billing:rates", "Fetch exchange rates", hourly(), 1.2, {"tags": ["billing"], "timeout": "2m"}),
    ("cache:warm", "Rebuild the product pages", cron("*/10 * * * *"), 14, {}),
    ("db:backup", "Dump and upload the database", daily("00:00"), 900, {}),
    ("digest", "Email each tenant's summary", None, 3, {"spread": "30m"}),
    ("orders:sync", "Pull orders from the marketplace", every("5m"), 6, {"retries": 2}),
    ("reports:weekly", "Revenue by region", weekly("mon", "08:00", tz="Europe/Paris"), 95, {}),
    ("search:reindex", "Index changed products", every("30m"), 130, {}),
    ("sessions:expire", "Delete stale sessions", cron("0 */6 * * *"), 0.4, {}),
    ("usage:rollup", "Sum up metered usage", cron("0 */2 * * *"), 41, {}),
    ("warehouse:export", "Copy events to the warehouse", daily("00:00"), 420, {}),
]


def fetch_rates():
    raise ConnectionError(OUTAGE.partition(": ")[2])


@contextmanager
def shop():
    store, over = open_store("memory://"), Event()
    workers = [Scheduler(store, namespace="shop", worker_id=name, concurrency=16) for name in WORKERS]
    for scheduler in workers:
        for name, description, timetable, _, options in JOBS:

            def handler(run):
                if run.job == "billing:rates":
                    fetch_rates()
                if run.cause == "trigger":
                    over.wait()

            handler.__doc__ = description
            scheduler.job(name, timetable, **options)(handler)
    with ExitStack() as stack:
        for scheduler in workers:
            stack.enter_context(scheduler)
        stack.callback(over.set)
        scheduler["digest"].schedule_many(
            {key: cron("0 9 * * *", tz=ZONES[number % 4]) for number, key in enumerate(TENANTS)}
        )
        scheduler["warehouse:export"].pause(reason="Schema migration")
        invent_past(scheduler)
        for name in ("billing:rates", "search:reindex"):
            scheduler[name].trigger()
        wait_until(lambda: scheduler.problems() and scheduler.history(status="running"), "a failure and a run")
        yield scheduler


def invent_past(scheduler):
    dice, now, rows = random.Random(4), scheduler.store.now(), []
    for name, _, timetable, usual, _ in JOBS:
        tick = now - 100_000
        for age in range(60):
            tick = (timetable or cron("0 0,8,14,22 * * *")).at_or_before(tick - 1, now)
            entry = Entry(1, "schedule", dice.choice(WORKERS), tick + int(dice.lognormvariate(2.2, 0.45)))
            status = "succeeded"
            if (name, age) in {("billing:rates", 0), ("billing:rates", 1), ("billing:rates", 23), ("orders:sync", 13)}:
                status, entry.error = "failed", OUTAGE
            end = min(entry.started_at + int(1000 * usual * dice.lognormvariate(0, 0.28)), now - 1)
            key = "" if timetable else dice.choice(TENANTS)
            rows.append(Row(name, key, status, end, len(rows), tick, msgspec.json.encode(entry).decode()))
    store_rows(scheduler, rows)


@contextmanager
def billing():
    """A month of 2,000 tenants' nightly bills, which get slower. Last night, one card was declined."""
    scheduler, dice, rows = Scheduler("memory://", namespace="shop", worker_id=WORKERS[2]), random.Random(4), []

    @scheduler.job("billing", missed="all")
    def bill():
        """Charge each tenant for the day's usage"""
        raise ValueError("the card was declined")

    keys, today = (
        [*TENANTS, *(f"tenant-{number:04}" for number in range(2000 - len(TENANTS)))],
        scheduler.store.now() // DAY,
    )
    for age in range(30):
        tick = (today - age) * DAY
        for key in keys[: 2000 - 12 * max(age - 1, 0)]:
            entry = Entry(1, "schedule", dice.choice(WORKERS), tick + int(dice.lognormvariate(6, 0.6)))
            entry.period = str(from_ms(tick).date())
            end = entry.started_at + int(max(400, 1200 - 110 * age) * dice.lognormvariate(0, 0.35))
            if (key, age) != ("globex", 0):
                rows.append(Row("billing", key, "succeeded", end, len(rows), tick, msgspec.json.encode(entry).decode()))
    with scheduler:
        bill.schedule_many(dict.fromkeys(keys, daily("00:00")))
        store_rows(scheduler, rows)
        bill.backfill(from_ms(today * DAY), scheduler.now(), "globex")
        wait_until(scheduler.problems, "the failure")
        yield scheduler


def store_rows(scheduler, rows):
    store, namespace = scheduler.store, scheduler.namespace
    store.commit(namespace, "past", [Change("carrier", "", ABSENT, "{}", "carrier", rows=rows)])
    store.commit(namespace, "gone", [Change("carrier", "", "past", None)])


if __name__ == "__main__":
    from playwright.sync_api import sync_playwright

    from tests.servers.base import require
    from tickonce.web import serving

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=require("chromium"))
        for scene, path, last, name in (
            (shop, "/", "#jobs", "dashboard"),
            (billing, f"/jobs/billing?period={datetime.now(UTC).date()}", "#trends", "billing"),
        ):
            with scene() as scheduler, serving(scheduler, port=0) as server:
                page = browser.new_page(
                    viewport={"width": 1240, "height": 800}, device_scale_factor=1.4, timezone_id="UTC"
                )
                page.goto(server.link)
                page.goto(server.url + path)
                page.wait_for_selector(f"{last} svg rect")
                box = page.locator(last).bounding_box()
                clip = {"x": 0, "y": 0, "width": 1240, "height": box["y"] + box["height"] + 17}
                page.screenshot(path=f"docs/images/{name}.png", clip=clip, full_page=True, animations="disabled")
