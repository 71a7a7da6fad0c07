"""uWSGI forks its workers in C, where Python's fork hooks do not run."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx

from tests.servers.base import HOST, free_port
from tests.servers.compiled import require_compiled

APP = """
import os
import psutil
from uwsgidecorators import postfork
from tickonce import Scheduler

scheduler = Scheduler(os.environ["URL"], namespace=os.environ["NAMESPACE"])
mail = scheduler.job("mail")(lambda to: None)
mail.once(delay="1h", key="at import", args={"to": "nobody"})
print("Loaded as", scheduler.worker.id, "with", [file.path for file in psutil.Process().open_files()], flush=True)
postfork(scheduler.start)

def application(environ, start_response):
    key = environ["QUERY_STRING"]
    mail.once(delay="1h", key=key, args={"to": key})
    found = mail.get(key).args["to"]
    start_response("200 OK", [])
    return [found.encode()]
"""


def test_each_process_has_its_own_connections_and_worker(project, store_url, namespace, client_of):
    require_compiled("uwsgi")
    project.append("app.py", APP)
    address = f"{HOST}:{free_port()}"
    options = f"--master --processes 3 --threads 2 --die-on-term --need-app --module app --virtualenv {sys.prefix}"
    server = project.start(f"uwsgi --http-socket {address} {options}", URL=store_url, NAMESPACE=namespace)
    server.get(f"http://{address}/?first")
    keys = [f"key-{number}" for number in range(40)]
    with ThreadPoolExecutor(6) as threads:
        answers = threads.map(lambda key: httpx.get(f"http://{address}/?{key}", trust_env=False, timeout=120), keys)
        assert [answer.text for answer in answers] == keys

    client = client_of(store_url, namespace=namespace)
    assert len(client.schedules("mail")) == 42
    server.until(lambda: len({worker.id for worker in client.workers()}) == 3, "three workers")
    assert "tickonce.db" not in server.log  # a SQLite connection must not even be open across the fork
    server.stop()


FORK_IN_C = """
import ctypes, os, sys
from tickonce import Scheduler

mail = Scheduler(sys.argv[1], namespace=sys.argv[2])["mail"]
mail.once(delay="1h", key="before")
closed, tell = os.pipe()
if not ctypes.PyDLL(None).fork():
    mail.once(delay="1h", key="child 1")
    os.write(tell, b".")
    while mail.get("parent") is None:
        pass
    mail.once(delay="1h", key="child 2")
    os._exit(0)
os.read(closed, 1)
mail.cores[0].close_store()
mail.once(delay="1h", key="parent")
mail.cores[0].close_store()
sys.exit(os.wait()[1])
"""


def test_any_fork_without_the_hooks_loses_no_write(tmp_path, client_of):
    url = f"sqlite:///{tmp_path / 'jobs.db'}"
    subprocess.run([sys.executable, "-c", FORK_IN_C, url, "default"], check=True, timeout=120)
    assert [schedule.key for schedule in client_of(url).schedules()] == ["before", "child 1", "child 2", "parent"]
