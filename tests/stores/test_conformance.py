from contextlib import closing

import pytest

from tickonce.stores import open_store
from tickonce.stores.postgres.on_psycopg2 import Psycopg2Wire
from tickonce.testing import StoreConformance


class TestBuiltInStore(StoreConformance):
    """The `store` fixture gives each in turn."""


class TestOnPsycopg2(StoreConformance):
    @pytest.fixture(params=["postgres"])
    def store(self, postgres_server, monkeypatch):
        monkeypatch.setattr("tickonce.stores.postgres.source.DRIVER", Psycopg2Wire)
        with closing(open_store(postgres_server.url)) as store:
            yield store
