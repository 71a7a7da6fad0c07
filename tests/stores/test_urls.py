import subprocess
import sys
from urllib.parse import quote

import pytest

import tickonce.stores
from tests.support.postgres import everything_in
from tickonce.errors import ConfigurationError
from tickonce.stores import open_store, urls
from tickonce.stores.urls import redact, scrub

PASSWORDS = ["hunter2", "pa@ss", "pa/ss", "pa?ss=xy", "pa#ss", "pa:ss", "pa ss", "pa%ss", "[pa]ss", "pa\\ss", "pä'ss"]


@pytest.fixture
def chosen(monkeypatch):
    """Makes `open_store` give the name of the class that it chose, and its arguments."""
    monkeypatch.setattr(urls, "store_class", lambda name: lambda *args, **_: (name, *args))


def run_python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize(
    ("name", "schemes"),
    [
        ("PostgresStore", "postgres postgresql postgresql+asyncpg postgresql+psycopg2 postgis pgsql timescale"),
        ("MySQLStore", "mysql mariadb mysql+pymysql mysql+mysqldb mariadb+mariadbconnector mysql+aiomysql mysql2"),
        ("RedisStore", "redis rediss valkey valkeys unix redis+unix redis+sentinel rediss+sentinel redis+cluster"),
        ("MongoStore", "mongodb mongodb+srv"),
    ],
)
def test_the_scheme_picks_the_store(chosen, name, schemes):
    for scheme in schemes.split():
        assert open_store(f" {scheme}://localhost/0\n") == (name, f"{scheme}://localhost/0")


@pytest.mark.parametrize(
    ("module", "name"),
    [("psycopg_pool.pool", "PostgresStore"), ("redis.asyncio.client", "RedisStore"), ("motor.core", "MongoStore")],
)
def test_a_client_is_known_by_its_package_even_when_subclassed(chosen, module, name):
    class AppClient(type("Client", (), {"__module__": module})):
        pass

    client = AppClient()
    assert open_store(client) == (name, client)


def test_a_store_is_passed_through_and_each_memory_url_is_a_new_one():
    store = open_store("memory://")
    assert isinstance(store, tickonce.stores.MemoryStore)
    assert open_store(store) is store
    assert open_store("memory://") is not store


@pytest.mark.parametrize(
    ("url", "path"),
    [
        ("sqlite:///jobs.db", "jobs.db"),
        ("sqlite:///{tmp}/jobs.db", "jobs.db"),
        ("sqlite+pysqlite:///jobs.db?timeout=5", "jobs.db"),
        ("sqlite+aiosqlite:///./my%20jobs%3F#1.db", "my jobs?#1.db"),
    ],
)
def test_a_sqlite_url_names_a_file_that_is_made_at_first_use(tmp_path, monkeypatch, url, path):
    monkeypatch.chdir(tmp_path)
    store = open_store(url.format(tmp=tmp_path))
    assert list(tmp_path.iterdir()) == []
    monkeypatch.chdir(tmp_path.parent)
    store.now()
    store.close()
    assert list(tmp_path.iterdir()) == [tmp_path / path]
    assert open_store(repr(store)).path == store.path


@pytest.mark.parametrize(
    ("value", "advice"),
    [
        ("", "Use one like sqlite:///jobs.db"),
        ("jobs.db", "'jobs.db' is not the URL of a store"),
        ("oracle://app:hunter2@localhost/app", r"'oracle://app:\*\*\*@localhost/app' is not"),
        ("sqlite://jobs.db", "Write sqlite:///jobs.db"),
        ("sqlite://", "names no file"),
        ("sqlite:///:memory:", "use memory://"),
        ({"password": "hunter2"}, "dict cannot be used as a store"),
    ],
)
def test_a_bad_value_is_explained_without_its_password(value, advice):
    with pytest.raises(ConfigurationError, match=advice) as refusal:
        open_store(value)
    assert "hunter2" not in str(refusal.value)


def test_a_reader_makes_no_file_at_a_mistyped_path(tmp_path):
    with pytest.raises(ConfigurationError, match=r"no SQLite file at .*jbos\.db"):
        open_store(f"sqlite:///{tmp_path}/jbos.db", create=False)
    assert list(tmp_path.iterdir()) == []


def test_each_missing_driver_names_its_extra():
    printed = run_python("""
import sys
sys.modules.update(dict.fromkeys(["psycopg", "psycopg_pool", "psycopg2", "pymysql", "redis", "pymongo", "bson"]))
from tickonce.errors import ConfigurationError
from tickonce.stores import open_store
for scheme in ("postgresql", "mysql", "redis", "mongodb"):
    try:
        open_store(scheme + "://localhost/0")
    except ConfigurationError as error:
        print(error)
""")
    extras = [line.rpartition("pip install ")[2] for line in printed.splitlines()]
    assert extras == [f"'tickonce[{name}]'" for name in ("postgres", "mysql", "redis", "mongodb")]


def test_importing_loads_no_driver_and_no_pytest():
    loaded = run_python("import sys, tickonce.testing; from tickonce.stores import *; print(*sys.modules)").split()
    assert {"sqlite3", "psycopg", "psycopg2", "pymysql", "redis", "pymongo", "pytest"}.isdisjoint(loaded)


def test_an_unknown_store_class_is_an_attribute_error():
    assert not hasattr(tickonce.stores, "OracleStore")


@pytest.mark.parametrize("password", PASSWORDS)
@pytest.mark.parametrize("encode", [str, lambda text: quote(text, safe="")], ids=["raw", "encoded"])
@pytest.mark.parametrize(
    "shape",
    [
        "postgresql://app:{}@db:5432/app?sslmode=require",
        "redis://:{}@[::1]:6379/0",
        "redis://{}@cache",
        "mongodb://me@corp:{}@a:1,b:2/app",
        "postgresql://db/app?password={}&sslmode=require",
        "redis+sentinel://a/main?sentinel_password={}",
        "mongodb://a/app?tlsCertificateKeyFilePassword={}",
        "host=db password={} dbname=app",
        "postgresql:/app:{}@db",
        "app:{}@db",
    ],
)
def test_a_password_is_removed_wherever_it_stands(shape, encode, password):
    url = shape.format(encode(password))
    if shape == "redis://{}@cache" and ":" in encode(password):
        assert redact(url) == "redis://pa:***@cache"  # this is a user and a password
        return
    assert redact(url) == shape.format("***")
    assert scrub(f"Login failed: {password}, {quote(password, safe='')}.", url) == "Login failed: ***, ***."
    assert encode(password) not in scrub(f"Cannot parse {url!r}", url)


@pytest.mark.parametrize("url", ["postgresql://app@db:5432/app", "redis://cache:6379/0", "sqlite:////a/b.db", "", "@"])
def test_a_url_without_a_password_is_left_alone(url):
    assert redact(url) == url
    assert scrub(f"Cannot reach {url}", url) == f"Cannot reach {url}"


def test_the_pieces_of_a_password_that_a_driver_split_are_removed():
    url = "postgresql://app:Top/Secret@Word@db/app"
    assert scrub('invalid port "Top"; no host "word@db"', url) == 'invalid port "***"; no host "***@db"'


def test_a_short_password_leaves_longer_words_readable():
    assert scrub("authentication failed: a", "redis://:a@cache") == "authentication failed: ***"


@pytest.mark.parametrize(
    ("url", "fault"),
    [
        ("postgresql://app:hunter2@db/app?connect_timeout=soon", "connect_timeout=soon is not a whole number"),
        ("postgresql://app:hunter2@/app?host=a,b,c&port=1,2", "neither one port nor one for each host"),
        ("mysql://app:hunter2@db/app?ssl_cart=x", "'ssl_cart' is not an option. Did you mean 'ssl_cert'"),
        ("mysql://app:hunter2@db/app?ssl-mode=maybe", "none of DISABLED"),
        ("mysql://app:hunter2@db/app?ssl_verify_cert=ture", "neither true nor false"),
        ("mysql://app:hunter2@db/app?connect_timeout=0", "connect_timeout is malformed"),
        ("mysql://app:hunter2@db:port/app", "host, port or connect_timeout is malformed"),
        ("mysql://app:hunter2/x@db/app", "bare"),
        ("mysql://app:hunter2@a,b/app", "several hosts"),
        ("mysql://app:hunter2@db", "names no database"),
        ("rediss://:hunter2@cache?ssl_cert_reqs=CERT_MAYBE", "not none, optional or required"),
        ("rediss://:hunter2@cache?ssl_ca_certs=/no/such/file", "ssl_ca_certs names a file that does not exist"),
        ("redis://:hunter2@cache?protocol=4", "neither 2 nor 3"),
        ("redis://:hunter2@cache?socket_timeout=-1", "not above 0"),
        ("redis://:hunter2@cache?retry=3", "retry cannot be given as text"),
        ("mongodb://app:hunter2@db/app?tls=ture", "bad value for tls"),
        ("mongodb://app:hunter2@db/app?timeoutMS=soon", "bad value for timeoutMS"),
    ],
)
def test_a_bad_option_is_refused_before_anything_connects(url, fault):
    with pytest.raises(ConfigurationError, match=fault) as refusal:
        open_store(url)
    assert "hunter2" not in everything_in(refusal.value)
