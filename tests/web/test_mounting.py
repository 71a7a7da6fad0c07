"""Under a proxy's prefix, and inside Django and Flask, on real servers."""

import re
import sqlite3
from contextlib import contextmanager
from threading import Thread

import flask
import httpx
import pytest
from a2wsgi import ASGIMiddleware
from fastapi import FastAPI
from fastapi.testclient import TestClient
from werkzeug.middleware.dispatcher import DispatcherMiddleware
from werkzeug.serving import make_server

from tests.servers.base import HOST, free_port
from tests.web.site import BEARER, TOKEN, encoded
from tickonce import ConfigurationError, daily
from tickonce.contrib.flask import dashboard
from tickonce.web import create_app, serving

OWN_PAGE = {"Sec-Fetch-Site": "same-origin"}


def follow_every_link(get, root):
    """`get` takes a path as the browser has it."""
    links = set(re.findall('(?:href|src)="(/[^"]*)"', get(f"{root}/").raise_for_status().text))
    assert {f"{root}/audit", f"{root}/jobs/report"} <= links
    for link in links:
        assert link.startswith(f"{root}/")
        get(link).raise_for_status()


@pytest.mark.parametrize(
    ("root", "stripped", "told"),
    [
        ("/ops/x", "/ops/x", "option"),
        ("/ops/x", "", "option"),
        ("/ops", "/ops", "header"),
        ("/jobs", "/jobs", "option"),
    ],
)
def test_the_server_works_behind_a_prefix(site, monkeypatch, root, stripped, told):
    monkeypatch.setenv("TICKONCE_TOKEN", TOKEN)
    headers = {"X-Forwarded-Prefix": root} if told == "header" else {}
    with (
        serving(site.client, port=0, root_path=f"{root}/" if told == "option" else "") as server,
        httpx.Client(base_url=f"http://{HOST}:{httpx.URL(server.url).port}", headers=headers) as http,
    ):
        assert http.get("/health").status_code == 200  # a probe does not pass through the proxy
        refused = http.get(f"{root}/jobs/report?show=failed".removeprefix(stripped))
        [destination] = re.findall('name="destination" value="([^"]*)"', refused.text)
        login = http.post(f"{root}/login".removeprefix(stripped), data={"token": TOKEN, "destination": destination})
        assert login.headers["location"] == f"{root}/jobs/report?show=failed"
        assert f"Path={root};" in login.headers["set-cookie"]
        follow_every_link(lambda path: http.get(path.removeprefix(stripped), headers=BEARER), root)
        assert http.get(root.removeprefix(stripped), headers=BEARER).status_code == 200


def test_a_prefix_is_only_ever_a_plain_path(site):
    with pytest.raises(ConfigurationError, match="'ops' is not a plain path"), serving(site.client, root_path="ops"):
        pass
    with serving(site.client, port=0) as server:
        assert httpx.get(server.link, headers={"X-Forwarded-Prefix": "//other.test"}).headers["location"] == "/"


def test_the_command_takes_the_prefix(project, client_of):
    port, url = free_port(), f"sqlite:///{project.folder}/jobs.db"
    client_of(url).jobs()
    web = project.start(f"tickonce web --url {url} --port {port} --root-path /ops")
    assert 'action="/ops/login"' in web.get(f"http://{HOST}:{port}/login").text


@pytest.mark.parametrize("stripped", ["/proxy", ""])
def test_a_mount_works_in_an_app_that_has_a_root_path(site, stripped):
    host = FastAPI(root_path="/proxy")
    host.mount("/ops", create_app(site.client, token=TOKEN))
    http = TestClient(host)
    for path in ("/health", "/login", "/static/base.css"):
        assert http.get(f"/proxy/ops{path}".removeprefix(stripped)).status_code == 200
    assert http.get("/proxy/ops/api/jobs".removeprefix(stripped)).status_code == 401
    follow_every_link(lambda path: http.get(path.removeprefix(stripped), headers=BEARER), "/proxy/ops")


@contextmanager
def wsgi_server(app):
    server = make_server(HOST, 0, app, threaded=True)
    Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    try:
        with httpx.Client(base_url=f"http://{HOST}:{server.port}") as http:
            yield http
    finally:
        server.shutdown()


def test_in_flask_its_session_decides(site):
    app = flask.Flask("shop")
    app.secret_key = "for tests"
    app.add_url_rule("/login/<user>", "login", lambda user: flask.session.update(user=user) or "Hello")

    def operator():
        user = flask.session.get("user")
        return {None: flask.redirect("/sign-in"), "guest": False, "rude": ("No", 403)}.get(user, user)

    app.register_blueprint(dashboard(site.client, authorize=operator), url_prefix="/ops/jobs")
    for name in ("a/schedules", "é//%2F"):
        site.add(name)
    with wsgi_server(app) as http:
        pause = "/ops/jobs/api/jobs/report/pause"
        assert http.post(pause, headers=OWN_PAGE).headers["location"] == "/sign-in"
        for user in ("guest", "rude"):
            http.get(f"/login/{user}")
            assert http.post(pause, headers=OWN_PAGE).status_code == 403
        http.get("/login/ana")
        follow_every_link(http.get, "/ops/jobs")
        assert http.get("/ops/jobs/api/jobs/a%2Fschedules").json()["name"] == "a/schedules"
        assert http.post(pause, headers={"Sec-Fetch-Site": "cross-site"}).status_code == 403
        assert http.post(pause, headers=OWN_PAGE, json={"reason": "x" * 20_000}).status_code == 413
        assert http.post(pause, headers=OWN_PAGE, json={"reason": "é"}).json() == {"changed": True}
    assert [(entry.by, entry.detail) for entry in site.client.audit()] == [("ana", "é")]


def test_any_wsgi_app_can_mount_it_with_the_token(site):
    mounts = {"/ops": ASGIMiddleware(create_app(site.client, token=TOKEN))}
    with wsgi_server(DispatcherMiddleware(flask.Flask("shop"), mounts)) as http:
        assert 'name="destination" value="/ops/runs?show=failed"' in http.get("/ops/runs?show=failed").text
        assert http.get("/ops/login", params={"token": TOKEN}).headers["location"] == "/ops/"
        follow_every_link(http.get, "/ops")


DJANGO_SITE = """
import sys

import django
from django.conf import settings
from django.core.management import call_command

CONTRIB = ["admin", "auth", "contenttypes", "sessions", "messages"]
CONTEXT = ["django.contrib.auth.context_processors.auth", "django.template.context_processors.request"]
settings.configure(
    SECRET_KEY="for tests",
    ALLOWED_HOSTS=["*"],
    ROOT_URLCONF=__name__,
    STATIC_URL="/static/",
    INSTALLED_APPS=[*(f"django.contrib.{name}" for name in CONTRIB), "tickonce.contrib.django"],
    MIDDLEWARE=[
        "django.contrib.sessions.middleware.SessionMiddleware",
        "django.middleware.common.CommonMiddleware",
        "django.middleware.csrf.CsrfViewMiddleware",
        "django.contrib.auth.middleware.AuthenticationMiddleware",
    ],
    TEMPLATES=[
        {
            "BACKEND": "django.template.backends.django.DjangoTemplates",
            "APP_DIRS": True,
            "OPTIONS": {"context_processors": CONTEXT},
        }
    ],
    PASSWORD_HASHERS=["django.contrib.auth.hashers.MD5PasswordHasher"],
    DATABASES={
        "default": {
            "ENGINE": "django.db.backends.sqlite3",
            "NAME": "site.db",
            "ATOMIC_REQUESTS": True,
            "OPTIONS": {"transaction_mode": "IMMEDIATE"},
        }
    },
)
django.setup()

from django.contrib import admin
from django.contrib.auth.models import User
from django.urls import path

from tickonce.contrib.django.web import dashboard

urlpatterns = [
    path("admin/", admin.site.urls),
    path("ops/jobs/", dashboard()),
    path("chosen/", dashboard(permission="auth.change_user")),
    path("look/", dashboard(read_only=True)),
]
call_command("migrate", verbosity=0, skip_checks=True)
User.objects.create_user("ana", password="secret", is_staff=True)
User.objects.create_user("ben", password="secret", is_staff=True)

if sys.argv[1] == "asgi":
    import uvicorn
    from django.core.asgi import get_asgi_application

    uvicorn.run(get_asgi_application(), port=int(sys.argv[2]), lifespan="off")
else:
    from django.core.servers.basehttp import run
    from django.core.wsgi import get_wsgi_application

    run("127.0.0.1", int(sys.argv[2]), get_wsgi_application(), threading=True)
"""


@pytest.mark.parametrize("interface", ["wsgi", "asgi"])
def test_in_django_it_is_behind_the_staff_login(project, client_of, interface):
    port = free_port()
    (project.folder / "shop.py").write_text(DJANGO_SITE)
    server = project.start(f"python shop.py {interface} {port}")

    def log_in(user):
        http.cookies.clear(), http.get("/admin/login/")
        form = {"username": user, "password": "secret", "csrfmiddlewaretoken": http.cookies["csrftoken"]}
        return http.post("/admin/login/?next=/ops/jobs/", data=form)

    with httpx.Client(base_url=f"http://{HOST}:{port}", timeout=60) as http:
        server.get(f"{http.base_url}/admin/login/")
        client, pause = client_of(f"sqlite:///{project.folder}/site.db"), "/api/jobs/report/pause"
        client["report"].schedule(daily("03:00"), key="é/1")
        assert http.get("/ops/jobs/").headers["location"] == "/admin/login/?next=/ops/jobs/"
        log_in("ben")
        with sqlite3.connect(project.folder / "site.db", timeout=60) as database:
            database.execute("UPDATE auth_user SET is_staff = 0 WHERE username = 'ben'")
        database.close()
        assert http.post(f"/ops/jobs{pause}", headers=OWN_PAGE).status_code == 302
        assert log_in("ana").headers["location"] == "/ops/jobs/"
        follow_every_link(http.get, "/ops/jobs")
        assert (
            "frame-ancestors"
            in http.get(f"/ops/jobs/jobs/report?key={encoded('é/1')}").headers["content-security-policy"]
        )
        assert [http.get(f"/{root}/").status_code for root in ("chosen", "look")] == [403, 200]
        for root, headers in (("chosen", OWN_PAGE), ("look", OWN_PAGE), ("ops/jobs", {"Origin": "https://other.test"})):
            assert http.post(f"/{root}{pause}", headers=headers).status_code == 403
        assert http.post(f"/ops/jobs{pause}", headers=OWN_PAGE, json={"key": "é/1"}).json() == {"changed": True}
    assert [(entry.by, entry.key) for entry in client.audit()] == [("ana", "é/1")]
