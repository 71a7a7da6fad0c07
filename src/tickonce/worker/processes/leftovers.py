"""In a child: keeping what one run leaves behind from reaching the next."""

import logging
import os
import signal
import threading
import time
from contextlib import suppress


class Surroundings:
    """The state of the process as the imports left it."""

    def __init__(self) -> None:
        self._folder, self._environment, self._threads = os.getcwd(), dict(os.environb), threading.active_count()
        self._umask = os.umask(0o077)  # it can be read only by setting it
        os.umask(self._umask)
        self._log_handlers, self._log_level = list(logging.root.handlers), logging.root.level

    def restore(self) -> None:
        logging.root.handlers = list(self._log_handlers)
        if logging.root.level != self._log_level:
            logging.root.setLevel(self._log_level)
        os.umask(self._umask)
        with suppress(OSError):
            os.chdir(self._folder)
        if os.environb != self._environment:
            os.environb.clear()
            os.environb.update(self._environment)
            time.tzset()

    def end_run(self) -> bool:
        """Cancel the run's alarm, and return whether it has left threads or processes."""
        signal.alarm(0)
        if threading.active_count() > self._threads or not hasattr(os, "waitid"):
            return True
        with suppress(ChildProcessError):
            os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
            return True
        return False
