"""Under gevent, any greenlet may be interrupted by a timeout of its own."""

import subprocess
import sys

APP = """
from gevent import monkey; monkey.patch_all()
import gevent, gevent.event
from tickonce import Scheduler
from tickonce.stores import MemoryStore

class SlowStore(MemoryStore):
    def commit(self, namespace, op, changes, **options):
        if any(change.key == "b" for change in changes):
            writing_b.set()
        may_answer.wait()
        return super().commit(namespace, op, changes, **options)

writing_b, may_answer = gevent.event.Event(), gevent.event.Event()
job = Scheduler(SlowStore())["job"]
first, second, third = (gevent.spawn(job.once, key=key) for key in "abc")
writing_b.wait()
second.kill()
may_answer.set()
print(first.get(), third.get(), job.get("c").key)
"""


def test_a_greenlet_that_is_interrupted_fails_no_other():
    app = subprocess.run([sys.executable, "-c", APP], capture_output=True, text=True, check=False)
    assert app.stdout == "a c c\n", app.stderr
