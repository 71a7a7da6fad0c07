"""Requests, put together from the blocks of queries.sql."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from string import Template
from typing import Final, Self

from msgspec import json

from tickonce.stores.contract import CONTROL, REPLAY_WINDOW
from tickonce.stores.queries import PARAMETER, read_queries
from tickonce.stores.support import in_batches

FORMAT: Final = 1
"""This release may write to a store whose `tickonce_format.version` is no higher."""

CREATED: Final = "tickonce:created"
"""The job and lane of a record that is due when its table was created. Release 0.2.0 writes none."""

# The server acknowledges each statement, and would wait in mid-transaction once a frozen client's socket is full. So
# many lanes share a statement, though not so many that it opens the table too often.
PER_UNION: Final = 100

Values = Mapping[str, object]
Escape = Callable[[object], str]


@cache
def queries() -> dict[str, str]:
    constants = {"format": FORMAT, "replay_window": REPLAY_WINDOW, "control_job": CONTROL[0], "control_key": CONTROL[1]}
    return read_queries(Path(__file__).with_name("queries.sql"), created=CREATED, **constants)


def schema_sql() -> str:
    """What sets up an empty database. It is safe to repeat."""
    template = Template(Path(__file__).with_name("schema.sql").read_text("utf-8"))
    return template.substitute(format=FORMAT, created=CREATED, now=queries()["now"])


class Script:
    """Statements that travel as one request. Among their values, a list is JSON and a tuple is arguments."""

    def __init__(self, **shared: object) -> None:
        self._shared = shared
        self._steps: list[tuple[str, Values, str, Sequence[Values]]] = []

    def add(self, name: str, /, **values: object) -> Self:
        self._steps.append((name, values, "", ()))
        return self

    def add_union(self, part: str, each: Sequence[Values], within: str = "all", **values: object) -> Self:
        """Add the block `within`, whose `:union` is the block `part` for each of these values. With none, nothing."""
        self._steps += [(within, values, part, batch) for batch in in_batches(each, PER_UNION)]
        return self

    def render(self, escape: Escape) -> str:
        return ";\n".join(self._statements(escape))

    def _statements(self, escape: Escape) -> Iterator[str]:
        def literal(value: object) -> str:
            if isinstance(value, tuple):
                return ", ".join(map(escape, value))
            return escape(json.encode(value).decode() if isinstance(value, list) else value)

        def literals(values: Values) -> dict[str, str]:
            return {name: literal(value) for name, value in values.items()}

        shared = literals(self._shared)
        for name, values, part, each in self._steps:
            union = " UNION ALL ".join(f"({_fill(part, shared | literals(own))})" for own in each)
            yield _fill(name, shared | literals(values) | {"union": union})


def _fill(name: str, literals: dict[str, str]) -> str:
    pieces = _pieces(name).copy()
    pieces[1::2] = [literals[parameter] for parameter in pieces[1::2]]
    return "".join(pieces)


@cache
def _pieces(name: str) -> list[str]:
    return re.split(PARAMETER, queries()[name])
