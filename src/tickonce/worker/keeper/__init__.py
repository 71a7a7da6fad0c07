"""Keeping a worker's leases while a call holds the GIL, when none of the worker's own threads can run.

The worker writes its pulse and its runs on a `board` in shared memory. A tiny `watcher` process reads the pulse, and
when that stops, starts the `helper`, which has a connection to the store.
"""
