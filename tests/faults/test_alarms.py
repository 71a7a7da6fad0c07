"""An app's own time limit, raised by a signal's handler, must end a call that waits for the store."""

import signal
import threading

import pytest

from tests.servers.proxy import Proxy
from tests.support.waiting import wait_until
from tickonce import Scheduler


@pytest.fixture(params=["postgres", "mysql", "redis"])
def server(request):
    return request.getfixturevalue(f"{request.param}_server")


class TimeIsUp(Exception):
    pass


def test_an_exception_of_its_own_reaches_the_caller(server, namespace):
    def time_is_up(*_):
        raise TimeIsUp("The app's own.")

    def ring():
        try:
            wait_until(lambda: proxy.held_requests, "the call to wait for its answer")
        finally:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)

    before = signal.signal(signal.SIGUSR1, time_is_up)
    try:
        with Proxy(server.port) as proxy:
            scheduler = Scheduler(proxy.reroute(server.url), namespace=namespace)
            scheduler["job"].once()
            proxy.black_hole()
            with pytest.raises(TimeIsUp, match="The app's own"):
                threading.Thread(target=ring).start()
                scheduler["job"].once()
    finally:
        signal.signal(signal.SIGUSR1, before)
