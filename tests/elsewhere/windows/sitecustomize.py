"""With this folder on PYTHONPATH, every Python process lacks what Windows lacks, and has its coarse clocks."""

import asyncio
import multiprocessing
import os
import runpy
import select
import selectors
import signal
import socket
import subprocess
import sys
import time
import types
from pathlib import Path

import psutil  # noqa: F401 (it needs what is about to go, and has other ways on Windows)

LACKING = {
    os: "fork register_at_fork killpg setsid getpgid geteuid uname pread pwrite posix_spawn environb wait",
    select: "poll epoll",
    signal: "SIGKILL SIGHUP SIGUSR1 SIGUSR2 SIGPIPE SIGSTOP SIGCONT SIGALRM alarm setitimer pthread_kill",
    socket: "AF_UNIX",
    time: "tzset clock_gettime",
}
CLOCK_STEP = 15_625_000  # nanoseconds, before Python 3.13


class Popen(subprocess.Popen):
    def __init__(self, *args, **options):
        for name in ("pass_fds", "process_group", "preexec_fn"):
            if name in options:
                raise ValueError(f"{name} is not supported on Windows")
        super().__init__(*args, **options)

    def kill(self):
        self.send_signal(9)


def no_signal_handlers(*_):
    raise NotImplementedError


def coarsen(name):
    exact = getattr(time, f"{name}_ns")
    setattr(time, f"{name}_ns", lambda: exact() // CLOCK_STEP * CLOCK_STEP)
    setattr(time, name, lambda: exact() // CLOCK_STEP * CLOCK_STEP / 1e9)


for name in ("fcntl", "pwd", "grp", "resource", "termios"):
    sys.modules[name] = None
socket.socketpair.__defaults__, family = None, socket.AF_UNIX
socket.socketpair = lambda make=socket.socketpair: make(family, socket.SOCK_STREAM, 0)
for module, names in LACKING.items():
    for name in names.split():
        delattr(module, name)
os.environ.setdefault("USERNAME", "someone")  # where `getpass` looks when there is no `pwd`
coarsen("monotonic")
coarsen("time")
subprocess.Popen, selectors.DefaultSelector = Popen, selectors.SelectSelector
asyncio.SelectorEventLoop.add_signal_handler = no_signal_handlers
runpy.run_path(str(Path(__file__).parents[1] / "macos/sitecustomize.py"))
multiprocessing.get_all_start_methods = lambda: ["spawn"]

from tickonce.stores.sqlite import checkpoints  # noqa: E402

checkpoints.sys = types.SimpleNamespace(platform="win32")  # the real `sys.platform` would mislead the standard library
