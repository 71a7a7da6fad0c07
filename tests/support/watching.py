"""Counts and holds up the calls of a store."""

import threading
from collections import Counter

from tickonce.stores.contract import Store

WRITES = ("commit", "commit_unless_posted")


class Watch:
    """Counts the calls of a store. While `gate` is closed writes wait, and then meet `fault`."""

    def __init__(self, store):
        self.calls, self.gate, self.fault = Counter(), threading.Event(), lambda changes: None
        self.ops = set()
        self.gate.set()
        for name in {*Store.__abstractmethods__, *WRITES} - {"now"}:
            if hasattr(store, name):
                setattr(store, name, self._watching(name, getattr(store, name)))

    def _watching(self, name, method):
        def call(*args, **kwargs):
            self.calls[name] += 1
            if name in WRITES:
                self.ops.add(args[1])
                self.gate.wait()
                self.fault(args[2])
            return method(*args, **kwargs)

        return call

    @property
    def writes(self):
        return len(self.ops)
