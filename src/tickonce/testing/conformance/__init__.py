"""The tests that every store must pass."""

# ruff: noqa: E402
from collections.abc import Iterator

import pytest

# Without this, a failure in an installed package would say only "AssertionError".
pytest.register_assert_rewrite(
    *(f"{__name__}.{name}" for name in ("space", "claims", "commits", "history", "reads", "sharing", "text"))
)

from tickonce.stores import Store
from tickonce.testing.conformance.claims import ClaimTests
from tickonce.testing.conformance.commits import CommitTests
from tickonce.testing.conformance.history import HistoryTests
from tickonce.testing.conformance.reads import ReadTests
from tickonce.testing.conformance.sharing import SharingTests
from tickonce.testing.conformance.space import Space
from tickonce.testing.conformance.text import TextTests


class StoreConformance(CommitTests, ClaimTests, ReadTests, HistoryTests, TextTests, SharingTests):
    """Subclass this under a name that starts with `Test`, and provide a pytest fixture called `store`.

    Each test works in namespaces of its own and empties them afterwards, so one server can serve them all.
    """

    @pytest.fixture
    def space(self, store: Store) -> Iterator[Space]:
        """Return a new namespace in the store under test."""
        space = Space(store)
        yield space
        space.clean_up()
