import pytest

from tests.accounting.conftest import app  # noqa: F401
from tests.limits.chain import Chain


@pytest.fixture
def make_chain(monkeypatch):
    """Takes what `Chain` takes. Only the newest chain can start workers."""
    chains = []

    def make(*args, **options):
        chains.append(Chain(monkeypatch, *args, **options))
        return chains[-1]

    yield make
    for chain in chains:
        chain.close()
