import re
import signal
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import httpx
import pytest

from tests.support.cli_jobs import start
from tests.support.waiting import wait_until
from tickonce.cli.probe import answering_probes

APP = """
import asyncio, logging
from tickonce import Scheduler, every

scheduler = Scheduler()

@scheduler.job("quick", every("100ms"), tags="mine")
def quick():
    logging.getLogger("shop").info("in the handler\\x1b[2J\\nforged")

@scheduler.job("endless", every("100ms"), tags="mine")
async def endless():
    await asyncio.Event().wait()

@scheduler.job("broken", every("100ms"))
def broken():
    raise ValueError("out of paper")
"""


@pytest.fixture
def app(tmp_path):
    (tmp_path / "app.py").write_text(APP)


def get(url, **options):
    return httpx.get(url, trust_env=False, timeout=60, **options)


def address(process, label):
    process.wait_for(label)
    return wait_until(lambda: re.search(rf"{label} (http\S+)\n", process.output), "the address")[1]


def test_a_worker_logs_its_runs_and_hands_back_at_sigterm(app, scheduler, spawn):
    worker = spawn("run", "app:scheduler", "--only", "mine", "--shutdown-timeout", "0.1", "--health", "0")
    worker.wait_for("succeeded")
    wait_until(lambda: scheduler.history("endless", status="running"), "the endless run")
    wait_until(lambda: get(address(worker, "probes at")).status_code == 200, "a healthy answer")
    assert worker.end(signal.SIGTERM) == 0
    assert re.search(r"^\d{4}-\S+ INFO +quick@\S+ succeeded in ", worker.output, re.MULTILINE)
    assert "INFO    shop: in the handler\\x1b[2J\n  forged\n" in worker.output
    assert [run.status for run in scheduler.history("endless") if run.attempt] == ["interrupted"]
    assert (scheduler.history("broken"), scheduler.workers()) == ([], [])


def test_alerts_the_dashboard_and_metrics(app, scheduler, spawn):
    posts = []

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            posts.append((self.path, self.rfile.read(int(self.headers.get("Content-Length", 0)))))
            self.send_response_only(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Receiver) as receiver:
        Thread(target=receiver.serve_forever, args=(0.02,), daemon=True).start()
        base = f"http://127.0.0.1:{receiver.server_port}"
        words = ("--exclude", "endless", "--log-level", "error", "--web", "--port", "0", "--webhook", f"{base}/hook")
        worker = spawn("run", *words, TICKONCE_APP="app", TICKONCE_HEARTBEAT=f"{base}/beat", TICKONCE_TOKEN="t" * 32)
        wait_until(lambda: scheduler.history("broken", status="failed"), "a failure")
        for job in ("tickonce:heartbeat", "tickonce:webhook"):
            wait_until(lambda job=job: scheduler.jobs([job]), job)
            scheduler[job].trigger()
        wait_until(lambda: any(path == "/hook" and b"out of paper" in body for path, body in posts), "the webhook")
        wait_until(lambda: any(path == "/beat" for path, _ in posts), "the heartbeat")
        metrics = get(address(worker, "Dashboard:") + "/metrics", headers={"Authorization": "Bearer " + "t" * 32})
        assert worker.end(signal.SIGINT) == 0
        receiver.shutdown()
    assert re.search(r'tickonce_runs_total\{.*job_name="broken"', metrics.text)
    assert "ERROR" in worker.output
    assert "INFO" not in worker.output


def test_web_prints_a_link_that_logs_in(scheduler, spawn):
    scheduler["invoices"].once(delay="1h")
    server = spawn("web", "--port", "0", "--read-only")
    assert "invoices" in get(address(server, "Dashboard:"), follow_redirects=True).text
    assert server.end(signal.SIGTERM) == 0


def test_a_crontab_is_checked_without_a_store_and_then_run(cli, spawn, tmp_path, make_scheduler):
    (tmp_path / "crontab").write_text(f"MAILTO=ops\n0 0 1 1 * echo ran >> {tmp_path}/proof\n")
    checked = cli("run", "--crontab", "crontab", "--check")
    assert (checked.status, "echo ran >>" in checked.out, "MAILTO" in checked.err) == (0, True, True)
    scheduler = make_scheduler()
    worker = spawn("run", "--crontab", "crontab")
    scheduler[wait_until(scheduler.jobs, "the job")[0].name].trigger()
    worker.wait_for("succeeded")
    assert worker.end(signal.SIGTERM) == 0
    assert "MAILTO" in worker.output
    assert (tmp_path / "proof").read_text().startswith("ran\n")


def test_every_crontab_that_is_named_counts(cli, tmp_path):
    for name in "ab":
        (tmp_path / name).write_text(f"@daily echo from-{name}\n")
    checked = cli("run", "--crontab", "a", "--crontab", "b", "--check")
    assert "from-a" in checked.out and "from-b" in checked.out


def test_a_system_crontab_is_read_only_as_one(cli, tmp_path):
    (tmp_path / "crontab").write_text("@daily root backup --all\n")
    refused = cli("run", "--crontab", "crontab", "--check")
    assert (refused.status, "Pass --system" in refused.err) == (1, True)
    checked = cli("run", "--crontab", "crontab", "--check", "--system")
    assert (checked.status, checked.out.split()[-3:]) == (0, ["root", "backup", "--all"])


def test_what_new_writes_runs_by_itself(cli, spawn, url):
    cli("new", "reports:daily", "--every", "100ms")
    spawn("run", "reports_daily.py", "--url", url).wait_for("Running reports:daily@")


def test_the_probe_follows_the_workers_health(scheduler):
    with answering_probes(scheduler, "127.0.0.1:0") as probe:
        assert get(probe).status_code == 503
        start(scheduler)
        wait_until(lambda: get(probe).status_code == 200, "a healthy answer")
        assert get(f"{probe}metrics").text == "healthy\n"  # jobs' names are served only when asked for
        scheduler.shutdown()
        assert get(probe).status_code == 503


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--only", "quik"], "Did you mean 'quick'?"),
        (["--shutdown-timeout", "soon"], "--shutdown-timeout: 'soon' is not a duration"),
        (["--health", "eighty"], "--health: cannot listen on 'eighty'"),
        (["--metrics"], "Pass --health HOST:PORT too"),
        (["--routing-key", "k"], "Pass --webhook URL too"),
        (["--webhook", "http://127.0.0.1:1/", "--webhook-format", "team"], "Did you mean 'teams'?"),
        (["--webhook", "http://127.0.0.1:1/", "--routing-key", "short"], "routing key is not 32 letters"),
        (["--system"], "--system reads a crontab"),
        (["--crontab", "missing"], "cannot be read"),
    ],
)
def test_bad_options_stop_it_before_anything_runs(cli, app, scheduler, words, message):
    result = cli("run", "app", *words)
    assert (result.status, message in result.err, scheduler.jobs()) == (1, True, [])
