"""`tickonce migrate`."""

import sys
from typing import Annotated

import typer

from tickonce import ConfigurationError
from tickonce.cli.output import say
from tickonce.cli.target import Target, targeted


@targeted
def migrate(
    target: Target,
    *,
    sql: Annotated[bool, typer.Option("--sql", help="Print the SQL instead, without connecting.")] = False,
) -> None:
    """Set up the store ahead of time.

    Workers do this themselves, unless their database role may not create tables.
    """
    with target.open(create=True) as scheduler:
        store = scheduler.store
        if not sql:
            getattr(store, "migrate", store.now)()  # a store with no step of its own sets itself up on first use
            say(f"{store!r} is ready.")
        elif hasattr(store, "migration_sql"):
            sys.stdout.write(store.migration_sql())
        else:
            raise ConfigurationError(f"--sql is for PostgreSQL and MySQL. Run `tickonce migrate` to set up {store!r}.")
