"""Reporting that a SQL store's tables were dropped, as a schema tool does with tables that it does not know.

SQLite and PostgreSQL leave something that such tools pass over: a view, or functions. Whoever finds that without the
tables sets them up again and writes `LOSS`, so that the workers learn of it even if they start afterwards. On MySQL
either would break an ordinary user's backup, so the sign is a table that is left, or a process that saw earlier tables
than the present ones, whoever has created those.
"""

from typing import Final

from tickonce.stores.contract import Store
from tickonce.values.times import iso

LOSS: Final = "tickonce:loss"
"""The job and lane of a record that is due at the time of the loss. Its namespace is empty, as no app's can be."""

REPORTED_FOR: Final = 7 * 86_400_000


def report_loss(store: Store) -> list[str]:
    """Return a sentence for `inspect`, if the tables were lost within the last week."""
    return [
        f"The tickonce_* tables of {store!r} had been dropped, and were created again at {iso(record.due_at)}. "
        "Schedules made at run time, pauses and history are gone, unless you restore them. Alembic's autogenerate "
        "drops tables that it does not know: pass it include_name from tickonce.contrib.alembic."
        for record in store.read("", [(LOSS, "")])
        if record.due_at > store.now() - REPORTED_FOR
    ]
