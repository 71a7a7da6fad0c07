"""How the Redis store connects: URLs, the app's own clients, and what it says when it cannot."""

import multiprocessing
import pickle
import ssl
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import redis
import redis.asyncio
from redis.backoff import NoBackoff
from redis.retry import Retry

from tests.servers.base import HOST, free_port
from tests.servers.proxy import Proxy
from tests.servers.redis import RedisCluster, RedisSentinel, RedisServer
from tests.support.redis_records import all_text_of, claim, finish, keys_of, once_available, put
from tests.support.started import finished
from tests.support.waiting import wait_until
from tickonce import Scheduler, SchedulerError
from tickonce.errors import ConfigurationError, StoreError, StoreUnavailable
from tickonce.stores import HistoryQuery, RedisStore, open_store
from tickonce.stores.support import calling_for_a_run

PASSWORD = "s3cret/p@ss:w0rd"


@pytest.fixture(scope="module")
def secure_server():
    with RedisServer(password=PASSWORD, tls=True) as server:
        yield server


def assert_works(store, namespace):
    hints = store.subscribe(namespace)
    put(store, namespace, "é☃", lane="läne", due_at=7)
    assert hints.wait(30) == {"läne": 7}
    hints.close()
    records = claim(store, namespace, lane="läne")
    assert [(record.key, record.body) for record in records] == [("é☃", "body of é☃")]
    finish(store, namespace, records)
    assert keys_of(store.history(namespace, HistoryQuery())) == ["é☃"]
    assert store.inspect() == []
    store.close()


def failure_of(url_or_client):
    store = RedisStore(url_or_client)
    with pytest.raises(StoreError) as caught:
        store.now()
    store.close()
    assert "s3cret" not in all_text_of(caught.value) + repr(store)
    return caught.value


@pytest.mark.parametrize("scheme", ["redis", "valkey"])
def test_tcp(redis_server, namespace, scheme):
    assert_works(open_store(f"{scheme}://{HOST}:{redis_server.port}"), namespace)


@pytest.mark.parametrize("scheme", ["rediss", "valkeys"])
def test_tls_with_a_password(secure_server, namespace, scheme):
    assert_works(open_store(secure_server.url.replace("rediss", scheme, 1)), namespace)


@pytest.mark.parametrize("how", ["none", None, ssl.CERT_NONE, "ssl_ca_certs", "ssl_ca_data"])
def test_the_helper_gets_the_tls_settings_of_the_apps_client(secure_server, namespace, how):
    authority = secure_server.tls[0]
    trusting = {"ssl_ca_certs": str(authority), "ssl_ca_data": authority.read_text()}
    options = {how: trusting[how], "ssl_check_hostname": False} if how in trusting else {"ssl_cert_reqs": how}
    with redis.Redis(HOST, secure_server.port, password=PASSWORD, ssl=True, socket_timeout=60, **options) as client:
        assert_works(RedisStore(client).opener()(), namespace)


def helpers_store(client):
    return pickle.loads(pickle.dumps(RedisStore(client).opener()))()


def test_the_helper_keeps_the_lowest_tls_version_of_the_apps_client():
    with RedisServer(tls=True, config=["tls-protocols TLSv1.2"]) as server:
        assert helpers_store(server.client()).now()
        with pytest.raises(StoreError, match="PROTOCOL_VERSION"):
            helpers_store(server.client(ssl_min_version=ssl.TLSVersion.TLSv1_3)).now()


def test_the_worker_and_its_helper_keep_the_tls_of_a_cluster_client_from_a_url(namespace):
    with RedisCluster(1, tls=True, password=PASSWORD) as cluster:
        url = cluster.nodes[0].url
        with redis.RedisCluster.from_url(url, socket_timeout=60) as client:
            assert_works(helpers_store(client), namespace)
            with calling_for_a_run():
                assert_works(RedisStore(client), f"{namespace}-worker")


def test_the_helper_reaches_the_sentinels_as_the_apps_client_does(namespace):
    with RedisSentinel(tls=True, password=PASSWORD, sentinel_password="other") as group:
        own = {"ssl": True, "ssl_ca_certs": str(group.primary.tls[0]), "password": "other"}
        primarys = {"ssl": True, "ssl_cert_reqs": "none", "ssl_check_hostname": False, "password": PASSWORD, "db": 1}
        watchers = redis.Sentinel([(HOST, group.sentinel.port)], sentinel_kwargs=own, socket_timeout=60, **primarys)
        assert_works(helpers_store(client := watchers.master_for(group.service)), namespace)
        assert client.keys(f"*{namespace}*")
        watchers.sentinels[0].get_connection_kwargs()["ssl_ca_certs"] = None
        with pytest.raises(StoreError, match="not trusted"):
            helpers_store(client).now()


def test_the_helper_reaches_the_apps_unix_socket(redis_server, namespace):
    with redis.from_url(redis_server.unix_url, socket_timeout=60) as client:
        assert_works(helpers_store(client), namespace)


@pytest.mark.parametrize("scheme", ["unix", "redis+unix"])
def test_unix_socket(secure_server, namespace, scheme):
    assert_works(open_store(secure_server.unix_url.replace("unix", scheme, 1) + "?db=2"), namespace)
    with secure_server.client(db=2) as client:
        assert client.keys(f"*{namespace}*")


def test_databases_share_neither_records_nor_hints(redis_server, namespace):
    first, second = (RedisStore(f"redis://{HOST}:{redis_server.port}/{number}") for number in (1, 2))
    hints = second.subscribe(namespace)
    put(first, namespace, "a", lane="first")
    put(second, namespace, "b", lane="second")
    assert hints.wait(30) == {"second": 1}
    assert keys_of(second.scan(namespace, "job", limit=10)) == ["b"]
    for closable in (hints, first, second):
        closable.close()


@pytest.mark.parametrize("protocol", [2, 3])
@pytest.mark.parametrize("decode_responses", [False, True])
def test_the_apps_client_works_and_stays_open(redis_server, namespace, protocol, decode_responses):
    with redis_server.client(protocol=protocol, decode_responses=decode_responses) as client:
        assert_works(open_store(client), namespace)
        before = client.client_id()
        store = RedisStore(client)
        store.now()
        store.close()
        assert client.client_id() == before


def test_a_client_that_resends_by_itself_neither_loses_a_claim_nor_repeats_a_commit(redis_server, namespace):
    retrying = {"retry": Retry(NoBackoff(), 3), "retry_on_error": [redis.ConnectionError]}
    with (
        Proxy(redis_server.port) as proxy,
        redis.Redis(HOST, proxy.port, protocol=2, socket_timeout=60, **retrying) as client,
    ):
        store = RedisStore(client)
        put(store, namespace, "warm")  # loads the scripts
        finish(store, namespace, claim(store, namespace))

        proxy.drop_next_reply(b"EVALSHA")
        put(store, namespace, "a", "b")
        proxy.drop_next_reply(b"EVALSHA")
        records = claim(store, namespace, limit=1)
        proxy.drop_next_reply(b"EVALSHA")
        finish(store, namespace, records)

        assert proxy.dropped_replies == 3
        assert keys_of(records) == ["a"]
        assert keys_of(store.history(namespace, HistoryQuery())) == ["a", "warm"]
        assert keys_of(claim(store, namespace)) == ["b"]


@pytest.mark.parametrize(
    ("make", "complaint"),
    [
        (lambda: redis.asyncio.Redis(password=PASSWORD), "async client"),
        (lambda: redis.asyncio.RedisCluster(HOST, free_port(), password=PASSWORD), "async client"),
        (lambda: redis.ConnectionPool(password=PASSWORD), "not a Redis client"),
        (lambda: redis.Sentinel([(HOST, free_port())], password=PASSWORD), "master_for"),
        (lambda: redis.Sentinel([(HOST, free_port())], socket_timeout=5).slave_for("app"), "leads to replicas"),
        (lambda: redis.Redis(password=PASSWORD, socket_timeout=None), "socket_timeout=5"),
    ],
)
def test_unusable_clients_are_refused(make, complaint):
    with pytest.raises(ConfigurationError, match=complaint) as caught:
        open_store(make())
    assert "s3cret" not in all_text_of(caught.value)


@pytest.mark.parametrize(
    ("url", "complaint"),
    [
        ("redis://:s3cret@host:port", "malformed"),
        ("redis://:s3cret/x@host", "malformed"),
        ("redis://:s3cret#x@host", "percent-encoded"),
        ("redis://:12?s3cret@host", "percent-encoded"),
        ("redis://s3cret@host", "colon"),
        ("redis://host/jobs", "malformed"),
        ("redis://host?socket_timeout=soon", "malformed"),
        ("redis://host?sokcet_timeout=1", "'sokcet_timeout' is not an option"),
        ("redis://host?ssl_ca_certs=ca.pem", "does not ask for TLS"),
        ("redis://one,two", "several hosts"),
        ("redis+sentinel://:s3cret@host", "Sentinel service"),
        ("redis+cluster://host/3", "only database 0"),
        ("unix://redis.sock", "absolute path"),
        ("http://host", "scheme"),
    ],
)
def test_unusable_urls_are_refused(url, complaint):
    with pytest.raises(ConfigurationError, match=complaint) as caught:
        RedisStore(url)
    assert "s3cret" not in all_text_of(caught.value)


@pytest.mark.parametrize("form", ["redis://{}", "redis+cluster://{}", "redis+sentinel://{}/service"])
def test_an_unreachable_server_is_unavailable(form):
    port = free_port()
    error = failure_of(form.format(f":s3cret@{HOST}:{port}"))
    assert type(error) is StoreUnavailable
    assert str(port) in str(error)
    assert "<redis." not in str(error)


@pytest.mark.parametrize("login", [":s3cret-but-wrong@", "nobody:s3cret@", ""])
def test_a_wrong_password_needs_a_person(secure_server, login):
    error = failure_of(f"unix://{login}{secure_server.socket_path}")
    assert type(error) is StoreError
    assert "refused the login" in str(error)


def test_a_wrong_password_in_the_apps_client(secure_server):
    assert "refused the login" in str(failure_of(secure_server.client(password="s3cret-but-wrong", retry=None)))


def test_an_untrusted_certificate_needs_a_person(secure_server):
    error = failure_of(secure_server.url.partition("?")[0])
    assert type(error) is StoreError
    assert "ssl_ca_certs" in str(error)


def test_a_cluster_url_for_a_single_server(redis_server):
    with pytest.raises(ConfigurationError, match="not a Cluster"):
        RedisStore(f"redis+cluster://{HOST}:{redis_server.port}").now()


def test_a_replica_that_takes_writes_is_refused():
    config = ["replica-read-only no", f"replicaof {HOST} {free_port()}"]
    with RedisServer(config=config) as server, server.client() as client:
        for source in (server.url, client):
            assert "is a replica. Connect to the primary" in str(failure_of(source))


def test_a_replica_is_refused_but_a_demoted_primary_is_only_unavailable(namespace):
    with RedisServer() as server:
        store = RedisStore(server.url)
        put(store, namespace, "a")
        server.admin.replicaof(HOST, free_port())

        error = failure_of(server.url)
        assert type(error) is StoreError
        assert "is a replica" in str(error)
        for _ in range(2):
            with pytest.raises(StoreUnavailable, match="failover"):
                claim(store, namespace)

        server.admin.replicaof("NO", "ONE")
        assert keys_of(claim(store, namespace)) == ["a"]
        store.close()


def test_a_user_with_only_our_keys_and_no_channels_can_work(redis_server, namespace):
    rules = ("on", ">s3cret", "~tickonce:*", "resetchannels", "+@all", "-@dangerous", "-@admin")
    redis_server.admin.execute_command("ACL", "SETUSER", namespace, *rules)
    store = RedisStore(f"redis://{namespace}:s3cret@{HOST}:{redis_server.port}")
    put(store, namespace, "a")
    assert keys_of(claim(store, namespace)) == ["a"]
    assert store.subscribe(namespace) is None
    assert store.inspect() == []
    store.close()


@pytest.mark.parametrize("own_client", [False, True])
def test_a_user_with_one_namespace_is_refused_nothing(redis_server, namespace, own_client):
    pattern = f"tickonce:{{{namespace}}}:*"
    rules = ("on", ">s3cret", f"~{pattern}", "resetchannels", f"&{pattern}", "+@all")
    redis_server.admin.execute_command("ACL", "SETUSER", namespace, *rules)
    url = f"redis://{namespace}:s3cret@{HOST}:{redis_server.port}"
    scheduler, errors = Scheduler(redis.from_url(url, socket_timeout=5) if own_client else url, namespace=namespace), []
    scheduler.on(SchedulerError)(errors.append)
    scheduler.ping()
    scheduler.job("job", delivery="at_most_once")(lambda: None).once(delay="1ms")
    with scheduler:
        finished(scheduler, "job", "succeeded")
    assert errors == [entry for entry in redis_server.admin.acl_log(100) if entry["username"] == namespace] == []
    with pytest.raises(StoreError, match="Allow this user ~tickonce"):
        Scheduler(url, namespace="other").jobs()


def test_a_user_with_one_namespace_is_told_of_a_replica(namespace):
    user = f"user shop on >s3cret ~tickonce:{{{namespace}}}:* +@all"
    with RedisServer() as primary, RedisServer(replica_of=primary, config=[user]) as replica:
        store = RedisStore(f"redis://shop:s3cret@{HOST}:{replica.port}")
        with pytest.raises(StoreError, match="is a replica"):
            store.now()


def test_a_server_that_ends_idle_connections_costs_no_call(namespace):
    with RedisServer(config=["timeout 1"]) as server:
        store = RedisStore(f"{server.url}?client_name=store")
        hints = store.subscribe(namespace)
        put(store, namespace, "a")
        wait_until(lambda: [each["name"] for each in server.admin.client_list()].count("store") == 1, "all but pub/sub")
        assert keys_of(claim(store, namespace)) == ["a"]
        assert hints.wait(30)
        store.close()


def test_a_server_that_forgets_the_scripts_costs_no_call_and_no_connection(namespace):
    with RedisServer() as server:
        store = RedisStore(server.url)
        put(store, namespace, "a")
        before = server.admin.info("stats")["total_connections_received"]
        for key in "bc":
            server.admin.script_flush()
            put(store, namespace, key)
        assert keys_of(claim(store, namespace)) == ["a", "b", "c"]
        assert server.admin.info("stats")["total_connections_received"] == before
        store.close()


@pytest.mark.parametrize("query", ["", "?max_connections=9"], ids=["direct", "through the pool"])
@pytest.mark.parametrize("next_on_a_thread", [False, True])
def test_a_call_that_is_interrupted_leaves_its_reply_to_no_other(namespace, monkeypatch, query, next_on_a_thread):
    def interrupt(*_, **__):
        monkeypatch.undo()
        raise KeyboardInterrupt

    with RedisServer() as server, ThreadPoolExecutor(1) as thread:
        store = RedisStore(server.url + query)
        thread.submit(put, store, namespace, "a", "b").result()
        store.read(namespace, [("job", "a")])
        server.admin.client_pause(300)  # or the pool would notice the reply
        monkeypatch.setattr(redis.Connection, "read_response", interrupt)
        with pytest.raises(KeyboardInterrupt):
            store.read(namespace, [("job", "a")])
        read = partial(store.read, namespace, [("job", "b")])
        assert keys_of(thread.submit(read).result() if next_on_a_thread else read()) == ["b"]
        store.close()
        wait_until(lambda: len(server.admin.client_list()) == 1, "the store's connections to close")


def test_an_interrupt_leaves_no_reply_in_the_apps_own_client(namespace, monkeypatch):
    def interrupt(*_, **__):
        monkeypatch.undo()
        raise KeyboardInterrupt

    with RedisServer() as server, server.client() as client:
        store = RedisStore(client)
        put(store, namespace, "a")
        assert client.echo("mine") == b"mine"
        server.admin.client_pause(300)  # or the pool would notice the reply
        monkeypatch.setattr(redis.Connection, "read_response", interrupt)
        with pytest.raises(KeyboardInterrupt):
            store.read(namespace, [("job", "a")])
        assert client.echo("mine") == b"mine"
        store.close()


@pytest.mark.parametrize("query", ["", "?max_connections=9"], ids=["direct", "through the pool"])
@pytest.mark.parametrize("interruption", [KeyboardInterrupt, TimeoutError])
def test_a_connection_whose_set_up_was_interrupted_is_not_used(namespace, monkeypatch, interruption, query):
    def interrupt_select(connection, *command, **options):
        if command[0] == "SELECT":
            monkeypatch.undo()
            raise interruption
        send(connection, *command, **options)

    send = redis.Connection.send_command
    with RedisServer() as server:
        store = RedisStore(server.url_for("", [server], "/3") + query)
        store.now()
        server.admin.client_kill_filter(_type="normal", skipme=True)
        monkeypatch.setattr(redis.Connection, "send_command", interrupt_select)
        with pytest.raises((KeyboardInterrupt, StoreUnavailable)):
            store.now()
        assert redis.Connection.send_command is send
        put(store, namespace, "a")
        assert list(server.admin.info("keyspace")) == ["db3"]
        store.close()


def test_scripts_keep_none_of_a_limited_number_of_connections(redis_server, namespace):
    store = RedisStore(f"{redis_server.url}?max_connections=1")
    put(store, namespace, "a")
    assert store.inspect() == []
    store.close()


def test_celerys_spellings(secure_server, namespace):
    for value in ("CERT_NONE", "ssl.CERT_NONE"):
        assert_works(open_store(f"{secure_server.url.partition('?')[0]}?ssl_cert_reqs={value}"), namespace + value)
    assert_works(open_store(f"{secure_server.url}&ssl_cert_reqs=CERT_REQUIRED"), namespace)
    assert_works(open_store(secure_server.unix_url.replace("unix", "redis+socket", 1) + "?virtual_host=3"), namespace)


def test_a_silent_server_times_out_and_work_resumes(redis_server, namespace):
    with Proxy(redis_server.port) as proxy:
        store = RedisStore(proxy.reroute(redis_server.url) + "?socket_timeout=0.2")
        now = once_available(store.now)
        proxy.black_hole()
        for call in (store.now, store.inspect, lambda: store.subscribe(namespace)):
            with pytest.raises(StoreUnavailable, match="Timeout"):
                call()
        proxy.heal()
        assert once_available(store.now) > now
        store.close()
        wait_until(lambda: proxy.connections == 0, "the connections to close")


def test_closing_the_store_fails_calls_in_other_threads_only_with_our_own_error(redis_server, namespace):
    with Proxy(redis_server.port) as proxy, ThreadPoolExecutor(4) as threads:
        store = RedisStore(proxy.reroute(redis_server.url))
        threads.submit(store.now).result()
        proxy.black_hole()
        calls = [threads.submit(store.lanes, namespace) for _ in range(4)]
        wait_until(lambda: proxy.connections == 4, "every call to connect")
        store.close()
        proxy.heal()
        assert {type(call.exception()) for call in calls} <= {StoreUnavailable, type(None)}
        store.close()


def test_a_persistent_server_keeps_leases_over_a_crash(namespace):
    with RedisServer(persistent=True) as server:
        store = RedisStore(server.url)
        put(store, namespace, "a", "b")
        held = claim(store, namespace, limit=1)
        hints = store.subscribe(namespace)
        server.kill()
        with pytest.raises(StoreUnavailable):
            hints.wait(30)
        hints.close()
        server.start()
        assert once_available(lambda: store.held(namespace, limit=10)) == held
        assert keys_of(claim(store, namespace)) == ["b"]
        store.close()


def test_a_forked_child_leaves_the_parents_connection_alone(redis_server, namespace):
    store = RedisStore(f"{redis_server.url}?client_name={namespace}")

    def connections():
        return [client["id"] for client in redis_server.admin.client_list() if client["name"] == namespace]

    def work():
        put(store, namespace, "from the child")
        assert len(connections()) == 2
        store.close()

    store.now()
    (parents,) = connections()
    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join()
    assert child.exitcode == 0
    assert keys_of(claim(store, namespace)) == ["from the child"]
    assert parents in connections()
    store.close()
