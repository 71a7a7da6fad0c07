"""A throwaway MariaDB server. Set TICKONCE_TEST_MYSQL_SERVER to a `mysqld` to test with MySQL instead."""

import contextlib
import os
import subprocess
import uuid
from pathlib import Path
from urllib.parse import quote

import pymysql

from tests.servers.base import HOST, Server, free_port, require, unavailable
from tests.support.waiting import wait_until

USER = "app"
PASSWORD = "my-s3cret"
GALERA = Path("/usr/lib/galera/libgalera_smm.so")


class MySQLServer(Server):
    """It asks for a password and syncs to disk. Keywords are server settings, such as `read_only=1`."""

    start_timeout = 300

    def __init__(self, **settings):
        chosen = os.environ.get("TICKONCE_TEST_MYSQL_SERVER")
        self._program = require(chosen or "mariadbd", "/usr/sbin", hint="Install mariadb-server.")
        self.is_mariadb = "MariaDB" in subprocess.check_output([self._program, "--version"], text=True)
        super().__init__()
        self.socket_path = self.directory / "mysql.sock"
        log = {"innodb_log_file_size": "48M"} if self.is_mariadb else {"mysqlx": 0, "performance_schema": 0}
        self._storage = {"datadir": self.directory / "data", "tmpdir": self.directory, **log}
        if os.geteuid() == 0:
            self._storage["user"] = "root"
        self.settings = {"port": self.port, "bind_address": HOST, "socket": self.socket_path, **settings}
        if not self.is_mariadb and "ssl_cert" not in settings:
            self.settings["tls_version"] = ""  # or MySQL would make itself a certificate, and the proxy could not read

    @property
    def url(self):
        return self.url_for()

    def url_for(self, database="app", user=USER, password=PASSWORD):
        return f"mysql://{user}:{quote(password, safe='')}@{HOST}:{self.port}/{database}"

    def connect(self, database="app", **options):
        login = {"user": USER, "password": PASSWORD, "read_timeout": 120, "ssl_disabled": True}
        return pymysql.connect(host=HOST, port=self.port, database=database, **login, **options)

    def sql(self, statement, parameters=None, *, database="app"):
        """Run a statement as a user that may do anything, and give its rows."""
        with self.connect(database, autocommit=True) as connection, connection.cursor() as cursor:
            cursor.execute(statement, parameters)
            return list(cursor.fetchall())

    def create_database(self):
        """Make an empty database, and give its name."""
        name = f"db_{uuid.uuid4().hex[:12]}"
        self.sql(f"CREATE DATABASE {name}")
        return name

    def prepare(self):
        (self.directory / "init.sql").write_text(
            f"CREATE DATABASE IF NOT EXISTS app;\nCREATE USER IF NOT EXISTS {USER} IDENTIFIED BY '{PASSWORD}';\n"
            f"GRANT ALL ON *.* TO {USER} WITH GRANT OPTION;\n"
        )
        if self.is_mariadb:
            command = [require("mariadb-install-db"), "--no-defaults", "--skip-test-db", "--skip-name-resolve"]
        else:
            command = [self._program, "--no-defaults", "--initialize-insecure"]
        done = subprocess.run([*command, *_options(self._storage)], capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"{command[0]} failed:\n{done.stdout}{done.stderr}")

    def command(self):
        own = {"init_file": self.directory / "init.sql", "max_connections": 300, "skip_name_resolve": 1}
        return [self._program, "--no-defaults", *_options(self._storage | own | self.settings)]

    def ready(self):
        with contextlib.suppress(pymysql.OperationalError):
            return self.sql("SELECT 1")
        return False

    def close(self):
        self.kill()  # the data goes anyway
        super().close()


@contextlib.contextmanager
def galera_nodes():
    """Give two nodes of one cluster."""
    if not GALERA.exists() or os.environ.get("TICKONCE_TEST_MYSQL_SERVER"):
        unavailable("Galera needs MariaDB. Install galera-4 beside it.")
    with MySQLServer() as first, MySQLServer() as second:
        address = f"{HOST}:{free_port()}"
        _restart_as_node(first, address, peer="")
        _restart_as_node(second, f"{HOST}:{free_port()}", peer=address)
        yield first, second


def _restart_as_node(node, address, peer):
    provider = {"gmcast.listen_addr": f"tcp://{address}", "ist.recv_addr": f"{HOST}:{free_port()}"}
    provider |= {"gcache.size": "16M", "evs.suspect_timeout": "PT30S", "evs.inactive_timeout": "PT60S"}
    node.settings |= {
        "init_file": os.devnull,
        "binlog_format": "ROW",
        "innodb_autoinc_lock_mode": 2,
        "wsrep_on": "ON",
        "wsrep_provider": GALERA,
        "wsrep_provider_options": ";".join(f"{name}={value}" for name, value in provider.items()),
        "wsrep_node_address": address,
        "wsrep_cluster_address": f"gcomm://{peer}",
        "wsrep_sst_method": "mysqldump",  # the others would listen on every address
        "wsrep_sst_auth": f"{USER}:{PASSWORD}",
        "wsrep_sst_receive_address": f"{HOST}:{node.port}",
    }
    node.restart()
    wait_until(lambda: node.sql("SHOW STATUS LIKE 'wsrep_ready'")[0][1] == "ON", "the node to join", 120)


def _options(settings):
    return [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
