"""With this folder on PYTHONPATH, every Python process lacks what macOS lacks, and starts its own with `spawn`."""

import multiprocessing
import os
import sys


def hide_linux_files(event, args):
    """psutil may still read them, as it has other ways on macOS."""
    if event == "open" and str(args[0]).startswith(("/proc/", "/sys/")):
        frame = sys._getframe()
        while frame and "psutil" not in frame.f_code.co_filename:
            frame = frame.f_back
        if frame is None:
            raise FileNotFoundError(args[0])


for name in ("memfd_create", "sched_getaffinity", "waitid"):
    delattr(os, name)
sys.addaudithook(hide_linux_files)
multiprocessing.context._default_context._default_context = multiprocessing.get_context("spawn")

from tickonce.values import linux  # noqa: E402

linux.IS_LINUX = False
