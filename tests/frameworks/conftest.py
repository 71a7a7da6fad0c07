import pytest

from tests.servers.postgres import PostgresServer


@pytest.fixture(scope="package")
def postgres_server():
    """Syncing a new database for each test would take longer than the tests."""
    with PostgresServer(fsync="off") as server:
        yield server


@pytest.fixture
def database_url(postgres_server):
    """An empty PostgreSQL database."""
    return postgres_server.url_for(postgres_server.create_database())
