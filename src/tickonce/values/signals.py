"""Being asked to stop, as a fact to look at rather than an exception that could cut a clean-up short."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

from tickonce.values.threads import is_main_thread


@contextmanager
def stop_signals(*, hang_up: bool = True) -> Iterator[list[int]]:
    """Yield a list to which Ctrl-C, SIGTERM and a closed terminal add their signal's number."""
    received: list[int] = []
    heeded = [signal.SIGINT, signal.SIGTERM] if is_main_thread() else []
    if heeded and hang_up and hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        heeded.append(signal.SIGHUP)
    if heeded and hasattr(signal, "SIGBREAK"):  # on Windows, the one that another process can send and this can catch
        heeded.append(signal.SIGBREAK)
    before = {number: signal.signal(number, lambda number, _: received.append(number)) for number in heeded}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def is_ctrl_c(error: BaseException) -> bool:
    """Python raises it in whatever code the main thread is running, so it is no failure of that code."""
    return isinstance(error, KeyboardInterrupt) and is_main_thread()
