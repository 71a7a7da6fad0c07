"""What a MySQL URL, an option file or Django's settings ask of a connection. Nothing here connects."""

import ssl
from urllib.parse import quote, quote_plus

import pytest

from tests.servers.redis import make_certificate
from tickonce import ConfigurationError
from tickonce.contrib.django.databases import mysql_url
from tickonce.stores.mysql.address import Address
from tickonce.stores.mysql.topology import objection

URL = "mysql://app:hunter2@db/app"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return dict(zip(("ca", "key"), map(str, make_certificate(tmp_path_factory.mktemp("tls"))), strict=True))


@pytest.fixture
def with_file(tmp_path):
    def url(text, base=f"{URL}?"):
        (tmp_path / "my.cnf").write_bytes(text.encode())
        return f"{base}&read_default_file={tmp_path}/my.cnf"

    return url


def protection(url):
    arguments = Address(url).arguments()
    if (context := arguments.get("ssl")) is None:
        return "none" if arguments["ssl_disabled"] else "optional"
    return "host" if context.check_hostname else "authority" if context.verify_mode else "encrypted"


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("", "optional"),
        ("sslmode=disable", "none"),
        ("sslmode=require", "encrypted"),
        ("sslmode=verify-ca&sslrootcert=$ca", "authority"),
        ("sslmode=verify-full", "host"),
        ("ssl-mode=REQUIRED&ssl-ca=$ca", "encrypted"),
        ("ssl=true&ssl_ca=$ca", "host"),
        ("ssl_ca=$ca&ssl_check_hostname=false", "authority"),
        ("ssl_mode=REQUIRED&ssl_verify_identity=true", "host"),
        ("sslcert=$ca&sslaccept=accept_invalid_certs", "encrypted"),
        ("sslcert=$ca", "host"),
        ("sslcert=$ca&sslkey=$key", "encrypted"),
        ('ssl={"rejectUnauthorized":false}', "encrypted"),
        ("ssl=%7B%22rejectUnauthorized%22%3Atrue%7D", "host"),
        ("ssl={}", "host"),
        ("useSSL=true&requireSSL=false&serverTimezone=UTC", "encrypted"),
        ("useSSL=true&verifyServerCertificate=true", "authority"),
        ("tls=true&parseTime=true", "host"),
        ("tls=skip-verify", "encrypted"),
        ("sslmode=verify-full&ssl-mode=REQUIRED", "host"),
        ('ssl={"ca":"$ca","cert":"$ca","key":"$key","passphrase":"unused"}', "host"),
    ],
)
def test_hosts_spellings_of_tls(files, query, expected):
    assert protection(f"{URL}?{query.replace('$ca', files['ca']).replace('$key', files['key'])}") == expected


@pytest.mark.parametrize(
    ("text", "query", "expected"),
    [
        ("[client]\nssl-verify-server-cert", "", "host"),
        ("[client]\nloose_ssl_verify_server_cert = ON # as the auditors ask", "", "host"),
        ("[client]\nssl-verify-server-cert", "ssl_mode=REQUIRED", "host"),
        ("[client]\nssl-verify-server-cert\nskip-ssl-verify-server-cert\nssl", "", "encrypted"),
        ("[client-mariadb]\nssl-mode='verify_ca'", "", "authority"),
        ("[client]\nssl-ca=$ca", "", "host"),
        ("[client]\nssl-ca=$ca", "ssl_mode=VERIFY_CA", "authority"),
        ("[client]\nssl-mode=VERIFY_IDENTITY", "ssl_mode=REQUIRED", "host"),
        ("[client]\nssl-verify-server-cert", 'ssl={"rejectUnauthorized":false}', "host"),
        ("[client]\nskip-ssl", "", "none"),
        ("[client]\nskip-ssl", "ssl_ca=$ca", "host"),
        ("[mysqld]\nssl-ca=/the/servers/own\n[client]", "", "optional"),
        ("[client]\nssl-mode=VERIFY_IDENTITY\n[shop]\nuser=shop", "read_default_group=shop", "host"),
    ],
)
def test_an_option_files_tls(files, with_file, text, query, expected):
    url = with_file(text.replace("$ca", files["ca"]), f"{URL}?{query.replace('$ca', files['ca'])}")
    assert protection(url) == expected


def test_an_option_file_as_people_write_it(with_file, tmp_path):
    (tmp_path / "conf.d").mkdir()
    (tmp_path / "conf.d" / "tls.cnf").write_text("[client]\nssl-verify-server-cert\ntls-version=TLSv1.3")
    (tmp_path / "conf.d" / "tls.cnf.old").write_text("[client]\nuser=old")
    lines = ["\ufeff# ours", "[Client]  ", "user=first", "  user\t=  app  # the second counts", "; port=1"]
    lines += ['password = "p#s=\\s\u00e9"', "socket=/run/local.sock", "host=db", "port=3307", "database=shop"]
    url = with_file("\r\n".join([*lines, f"!includedir {tmp_path}/conf.d", "!includedir /absent"]), "mysql://?")
    arguments = Address(url).arguments()
    context = arguments.pop("ssl")
    assert context.check_hostname and context.minimum_version == ssl.TLSVersion.TLSv1_3
    login = {"user": "app", "password": "p#s= \u00e9".encode(), "host": "db", "port": 3307, "database": "shop"}
    assert arguments == login | {"connect_timeout": 5}
    assert Address(f"{url}&host=localhost").arguments()["unix_socket"] == "/run/local.sock"


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("password=hunter3", "before its first group"),
        ("!include my.cnf", "includes itself"),
        ("!include absent.cnf", "No such file.*absent.cnf"),
        ("[client]\nssl-fp=ab:cd", "ssl_fp, which tickonce cannot honour"),
        ("[client]\nssl-mode=VERIFY", "ssl_mode=VERIFY is none of"),
        ("[client]\nport=hunter3", "port or connect_timeout is malformed"),
    ],
)
def test_an_option_file_that_cannot_be_followed_is_refused(with_file, text, complaint):
    with pytest.raises(ConfigurationError, match=complaint) as caught:
        Address(with_file(text)).arguments()
    assert "hunter" not in str(caught.value) and caught.value.__context__ is None


@pytest.mark.parametrize("spell", [str, quote, quote_plus])
@pytest.mark.parametrize(
    "text",
    ['{"passphrase": "hunter3", "odd": true}', '{"key":"-----BEGIN hunter3","cert":"x"}', "{passphrase:'hunter3'"],
)
def test_secrets_in_nodes_ssl_object_are_not_shown(spell, text):
    with pytest.raises(ConfigurationError, match="charset=utf8") as caught:
        Address(f"{URL}?ssl={spell(text)}&charset=utf8").arguments()
    assert "hunter" not in str(caught.value)


def test_djangos_tls_settings(files, with_file):
    def url(options, is_native=False):
        database = {"USER": "", "PASSWORD": "", "HOST": "db", "PORT": "", "NAME": "app", "OPTIONS": options}
        return mysql_url(database, is_native=is_native)

    ca = {"ca": files["ca"]}
    assert protection(url({"ssl": {"ca": None}})) == "encrypted"
    assert protection(url({"ssl": ca})) == "host"
    assert protection(url({"ssl": ca | {"check_hostname": False, "verify_mode": ssl.CERT_REQUIRED}})) == "authority"
    assert protection(url({"ssl": ca}, is_native=True)) == "authority"
    assert protection(url({"ssl": ca | {"check_hostname": True}}, is_native=True)) == "host"
    assert protection(url({"ssl": {"ssl_mode": "VERIFY_IDENTITY"}})) == "host"
    assert protection(with_file("[client]\nssl-mode=VERIFY_IDENTITY", url({"ssl": ca}, is_native=True))) == "host"
    assert protection(url({"ssl": ca, "ssl_mode": "DISABLED"}, is_native=True)) == "none"
    assert protection(url({"ssl": ca, "ssl_mode": "PREFERRED"}, is_native=True)) == "optional"
    assert protection(url({"ssl": ca, "ssl_disabled": True})) == "none"
    assert protection(url({"ssl": {}, "ssl_disabled": False})) == "encrypted"
    with pytest.raises(ConfigurationError, match="SSLContext"):
        url({"ssl": ssl.create_default_context()})


def test_servers_that_cannot_give_a_tick_out_once():
    group = {"group_replication_group_name": "g", "group_replication_single_primary_mode": "ON"}
    assert objection("8.4.2", group) is None
    assert "multi-primary" in objection("8.4.2", group | {"group_replication_single_primary_mode": "OFF"})
    assert objection("10.11.6-MariaDB", {"slave_running": "ON", "slaves_connected": "1"}) is None
    for version in ("5.7.44", "10.5.9-MariaDB", "8.0.30-Vitess", "8.0.11-TiDB-v8.5.0"):
        assert version in objection(version, {})
