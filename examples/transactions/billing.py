"""A subscription that commits with its schedule, and charges that commit with their ticks.

Subscribe with: python billing.py ada
Charge with any number of: tickonce run billing
"""

import os
import sys

import psycopg

from tickonce import Run, Scheduler, every

DATABASE_URL = os.environ.get("DATABASE_URL", "postgresql://localhost/app")

# The store shares the app's database. With Alembic, pass tickonce.contrib.alembic.include_name in env.py.
scheduler = Scheduler(DATABASE_URL)


@scheduler.job("charge", missed="all", retries=5)
def charge(run: Run, customer: str) -> None:
    with psycopg.connect(DATABASE_URL) as connection:
        connection.execute("INSERT INTO charges VALUES (%s, %s)", [customer, run.scheduled_at])
        run.complete_in(connection)


def subscribe(customer: str) -> None:
    with psycopg.connect(DATABASE_URL) as connection:
        connection.execute("CREATE TABLE IF NOT EXISTS customers (name text PRIMARY KEY CHECK (name = lower(name)))")
        connection.execute("CREATE TABLE IF NOT EXISTS charges (customer text, period timestamptz)")
        charge.schedule(every("1s"), key=customer, args={"customer": customer}, connection=connection)
        # If this fails, the schedule above never existed.
        connection.execute("INSERT INTO customers VALUES (%s)", [customer])


if __name__ == "__main__":
    subscribe(sys.argv[1])
