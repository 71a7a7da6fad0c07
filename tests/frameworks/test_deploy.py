"""The files in deploy/: their schemas, and their commands as plain processes on loopback."""

import configparser
import json
import re
import shlex
import sys
from pathlib import Path

import pytest
import yaml

from tests.servers.base import free_port, require
from tests.servers.postgres import PASSWORD
from tickonce.values.times import duration_ms
from tickonce.worker.shutdown import HAND_BACK_WAIT

DEPLOY = Path(__file__).parents[2] / "deploy"
DOCKERFILE = (DEPLOY / "Dockerfile").read_text()
ENTRYPOINT, CMD = (json.loads(re.search(rf"(?m)^{word} (.*)", DOCKERFILE)[1]) for word in ("ENTRYPOINT", "CMD"))
SERVICES = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]
WORKER_POD, DASHBOARD_POD = (
    resource["spec"]["template"]["spec"]
    for resource in yaml.safe_load_all((DEPLOY / "kubernetes.yaml").read_text())
    if resource["kind"] == "Deployment"
)
UNIT = configparser.ConfigParser()
UNIT.read(DEPLOY / "tickonce.service")
EXEC_START = shlex.split(UNIT["Service"]["ExecStart"])


def here(words, port):
    """A container has its ports to itself. A process takes a free one, on loopback."""
    if words[0] == "tini":
        require("tini", hint="Install tini.")
    return [re.sub("8080|8421", str(port), word).replace("0.0.0.0", "127.0.0.1") for word in words]


def test_the_compose_services(project, client_of, database_url):
    project.copy("deploy")
    values = {"TICKONCE_URL": database_url.replace(f":{PASSWORD}", ""), "PGPASSWORD": PASSWORD, "TICKONCE_TOKEN": "t0k"}

    def start(name):
        service, port = SERVICES[name], free_port()
        env = {variable: values[variable] for variable in service["environment"]}
        return project.start(here([*ENTRYPOINT, *service["command"]], port), **env), port

    assert start("migrate")[0].popen.wait(120) == 0
    names = ["dashboard", *["worker"] * SERVICES["worker"]["deploy"]["replicas"]]
    running = [start(name) for name in names]
    for name, (process, port) in zip(names, running, strict=True):
        check = here(SERVICES[name]["healthcheck"]["test"][1:], port)
        process.get(re.search(r"http://[^']+", check[-1])[0])
        process.until(lambda check=check: project.start(check).popen.wait() == 0, "its health check")

    dashboard, port = running[0]
    client = client_of(database_url)
    dashboard.until(lambda: len(client.workers()) == 2 and client.jobs(), "both workers")
    run_id = client["hello"].trigger()
    dashboard.until(lambda: any(f"{run_id} ran on" in process.log for process, _ in running), "the greeting")
    assert "hello" in dashboard.get(f"http://127.0.0.1:{port}/", headers={"Authorization": "Bearer t0k"}).text
    assert [process.stop() for process, _ in running] == [0, 0, 0]


def test_the_kubernetes_containers_pass_their_probes(project, database_url):
    project.copy("deploy")
    secret = {"url": database_url, "token": "t0k"}
    for pod in (WORKER_POD, DASHBOARD_POD):
        [container], port = pod["containers"], free_port()
        env = {each["name"]: secret[each["valueFrom"]["secretKeyRef"]["key"]] for each in container["env"]}
        process = project.start(here([*ENTRYPOINT, *container["args"]], port), **env)
        ports = {each["name"]: each["containerPort"] for each in container["ports"]}
        for probe in (container["readinessProbe"], container["livenessProbe"]):
            target = probe["httpGet"]  # the kernel would accept a TCP probe for a frozen process
            assert str(ports[target["port"]]) in " ".join(container["args"])
            process.get(f"http://127.0.0.1:{port}{target['path']}")
        assert process.stop() == 0


@pytest.mark.parametrize(
    "words",
    [
        [*ENTRYPOINT, *CMD],
        [*ENTRYPOINT, *SERVICES["worker"]["command"]],
        [*ENTRYPOINT, *WORKER_POD["containers"][0]["args"]],
        [Path(EXEC_START[0]).name, *EXEC_START[1:]],
    ],
    ids=["image", "compose", "kubernetes", "systemd"],
)
def test_each_worker_serves_every_series_that_an_alert_reads(project, client_of, database_url, words):
    project.copy("deploy", TICKONCE_URL=database_url)
    project.append("app.py", 'scheduler.job("broken", every("100ms"))(lambda: 1 / 0)')
    worker = project.start(here(words, port := free_port()))
    client = client_of(database_url)
    worker.until(lambda: any("hello" in each.jobs for each in client.workers()), "the worker")
    read_by_alerts = set(re.findall(r"tickonce_\w+", (DEPLOY / "prometheus-alerts.yml").read_text()))

    def served():
        return set(re.findall(r"(?m)^(\w+)\{", worker.get(f"http://127.0.0.1:{port}/metrics").text))

    worker.until(lambda: read_by_alerts <= served(), "every series")
    assert worker.stop() == 0
    assert client.workers() == []


@pytest.mark.parametrize(
    ("words", "grace"),
    [
        (SERVICES["worker"]["command"], SERVICES["worker"]["stop_grace_period"]),
        (WORKER_POD["containers"][0]["args"], WORKER_POD["terminationGracePeriodSeconds"]),
        (EXEC_START, UNIT["Service"]["TimeoutStopSec"]),
    ],
    ids=["compose", "kubernetes", "systemd"],
)
def test_the_grace_period_outlasts_a_shutdown(words, grace):
    timeout = duration_ms(words[words.index("--shutdown-timeout") + 1], "timeout")
    assert duration_ms(grace, "grace") > timeout + 2 * HAND_BACK_WAIT * 1000


def test_what_the_image_copies_exists_and_is_not_ignored():
    copied = {word for line in re.findall(r"(?m)^COPY (?!--from)(.*) \S+$", DOCKERFILE) for word in line.split()}
    assert copied == set(re.findall(r"(?m)^!(.*)", (DEPLOY / "Dockerfile.dockerignore").read_text()))
    assert [path for path in copied if not (DEPLOY.parent / path).exists()] == []


def test_compose_accepts_the_file_once_it_has_its_secrets(project):
    check = [require("docker-compose"), "--file", str(DEPLOY / "compose.yaml"), "config", "--quiet"]
    project.run(check, POSTGRES_PASSWORD="p@ss/#", TICKONCE_TOKEN="t0k")
    assert "choose a token" in project.run(check, status=1, POSTGRES_PASSWORD="p@ss/#")


def test_the_manifest_fits_the_kubernetes_schemas(project):
    report = project.run(["kubernetes-validate", "--strict", str(DEPLOY / "kubernetes.yaml")])
    assert report.count("passed for resource") == 4


def test_systemd_accepts_the_unit(project):
    analyze = require("systemd-analyze", hint="Install systemd.")
    unit = (DEPLOY / "tickonce.service").read_text().replace("/opt/app/venv/bin", str(Path(sys.executable).parent))
    project.append("tickonce.service", unit)
    assert project.run([analyze, "verify", "--recursive-errors=no", "./tickonce.service"]) == ""
