from tests.accounting.conftest import app  # noqa: F401
from tests.cli.conftest import clean_surroundings, cli, make_scheduler, scheduler, spawn, url  # noqa: F401
from tests.support.inprocess import cluster, store_cluster  # noqa: F401
