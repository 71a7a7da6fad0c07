import uuid

import pytest

from tests.conftest import SHARED_STORES
from tests.servers.redis import RedisServer
from tests.upgrades.releases import check_out


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    return check_out(tmp_path_factory.mktemp("release"))


@pytest.fixture(params=SHARED_STORES)
def empty(request, tmp_path):
    """The kind and the URL of a store that nothing has set up."""
    store = request.param
    if store == "sqlite":
        yield store, f"sqlite:///{tmp_path / 'jobs.db'}"
    elif store == "redis":
        with RedisServer() as server:
            yield store, server.url
    elif store in ("postgres", "mysql"):
        server = request.getfixturevalue(f"{store}_server")
        yield store, server.url_for(server.create_database())
    else:
        yield store, f"mongodb://{request.getfixturevalue('mongodb_server').address}/u{uuid.uuid4().hex}"
