"""The faults. Each lasts a bounded time and leaves the cluster whole; several may be under way at once."""

import signal
import sqlite3
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from queue import SimpleQueue
from random import Random
from typing import Final

from chaos.cluster import SHARDED, Cluster
from chaos.process import Process
from chaos.replica import Replica
from chaos.store_clock import CAN_BE_SET

Fault = Callable[[Cluster, Replica, Random], None]


def kill(cluster: Cluster, victim: Replica, random: Random) -> None:
    """kill -9, and a new process."""
    cluster.replace(victim, Process.kill)


def terminate(cluster: Cluster, victim: Replica, random: Random) -> None:
    """SIGTERM with too short a timeout for the runs under way, and a new process."""
    cluster.replace(victim, lambda process: process.send(signal.SIGTERM))


def terminate_all(cluster: Cluster, victim: Replica, random: Random) -> None:
    """The same, but the worker's child processes get the signal too, as under systemd."""
    cluster.replace(victim, Process.terminate_all)


def drain(cluster: Cluster, victim: Replica, random: Random) -> None:
    """A shutdown that has time for all runs but a neighbour's, and a new process."""
    cluster.replace(victim, lambda process: process.ask("shut_down", 3 * cluster.lease))


def freeze(cluster: Cluster, victim: Replica, random: Random) -> None:
    """SIGSTOP, past the lease."""
    ends = time.monotonic() + cluster.lease * random.uniform(1.1, 2)
    with cluster.striking(victim):
        victim.process.freeze()
        # A process that is stopped in a write keeps SQLite's lock.
        with cluster.striking(None) if cluster.server is None and _is_locked(cluster) else nullcontext():
            time.sleep(max(0, ends - time.monotonic()))
            victim.process.send(signal.SIGCONT)


def skew(cluster: Cluster, victim: Replica, random: Random) -> None:
    """The worker's wall clock jumps by hours."""
    victim.ask("skew", random.choice((-3600, 3600)) * random.uniform(1, 12))


def clock_forward(cluster: Cluster, victim: Replica, random: Random) -> None:
    """The store's clock is set forward by up to three leases, and later put right."""
    cluster.step_clock(cluster.lease * random.uniform(500, 3000), cluster.lease * random.uniform(0.5, 2))


def clock_back(cluster: Cluster, victim: Replica, random: Random) -> None:
    """The store's clock is set back by up to three leases, and later put right."""
    cluster.step_clock(-cluster.lease * random.uniform(500, 3000), cluster.lease * random.uniform(1, 4))


def cut(cluster: Cluster, victim: Replica, random: Random) -> None:
    """Its connections close, and new ones are refused for a while."""
    with cluster.striking(victim):
        victim.proxy.cut(refuse=True)
        time.sleep(cluster.lease * random.uniform(0, 1.5))
        victim.proxy.heal()


def black_hole(cluster: Cluster, victim: Replica, random: Random) -> None:
    """Its connections stay open and silent. What it sent arrives late."""
    with cluster.striking(victim):
        victim.proxy.black_hole()
        time.sleep(cluster.lease * random.uniform(0.5, 2))
        victim.proxy.heal()


def drop_replies(cluster: Cluster, victim: Replica, random: Random) -> None:
    """The server does what the worker and the client ask, and neither hears of it."""
    proxies = (victim.proxy, cluster.client_proxy)
    with cluster.striking(victim):
        for proxy in proxies:
            proxy.delay(cluster.lease)
        time.sleep(cluster.lease * random.uniform(0.3, 0.7))
        for proxy in proxies:
            proxy.cut(refuse=True)
            proxy.heal()


def restart(cluster: Cluster, victim: Replica, random: Random) -> None:
    """The server crashes or shuts down, and starts again."""
    server = random.choice((cluster.server, *cluster.server.members)) if cluster.store == SHARDED else cluster.server
    with cluster.striking(None):
        random.choice((server.kill, server.stop))()
        server.start()


def move_data(cluster: Cluster, victim: Replica, random: Random) -> None:
    """Some of the records, and then some of the history, move to the other shard."""
    with cluster.striking(None):
        for collection in ("tickonce_records", "tickonce_history"):
            cluster.server.move_chunk(collection, random)


def lock(cluster: Cluster, victim: Replica, random: Random) -> None:
    """Another program holds SQLite's write lock."""
    with cluster.write_lock():
        time.sleep(cluster.lease * random.uniform(0.5, 1.5))


def _is_locked(cluster: Cluster) -> bool:
    try:
        with cluster.connect(cluster.lease / 2) as connection:
            connection.execute("BEGIN IMMEDIATE")
    except sqlite3.OperationalError:
        return True
    return False


_ON_WORKERS: Final[dict[Fault, int]] = {kill: 4, freeze: 4, terminate: 1, terminate_all: 1, drain: 2, skew: 2}
_ON_CLOCKS: Final[dict[Fault, int]] = {clock_forward: 1, clock_back: 1}
_ON_SERVERS: Final[dict[Fault, int]] = {cut: 2, black_hole: 2, drop_replies: 4, restart: 1}
_ON_FILES: Final[dict[Fault, int]] = {lock: 1}
_ON_SHARDS: Final[dict[Fault, int]] = {move_data: 4, restart: 2}


def choose(count: int, store: str, random: Random) -> list[Fault]:
    """Give each kind of fault once, as far as `count` allows, and then more by weight."""
    weights = _ON_WORKERS | (_ON_FILES if store == "sqlite" else _ON_SERVERS) | (_ON_SHARDS if store == SHARDED else {})
    weights |= _ON_CLOCKS if store in CAN_BE_SET else {}
    faults = [*weights, *random.choices(list(weights), list(weights.values()), k=count)][:count]
    return random.sample(faults, count)


def inflict(cluster: Cluster, faults: list[Fault], pause: float, random: Random) -> None:
    """Begin a fault every `pause` seconds, each on a replica that has no other, and return when all are over."""
    idle: SimpleQueue[Replica] = SimpleQueue()
    for replica in cluster.replicas:
        idle.put(replica)

    def strike(fault: Fault, victim: Replica, random: Random) -> None:
        try:
            with victim.in_hand():
                fault(cluster, victim, random)
        finally:
            idle.put(victim)

    with ThreadPoolExecutor(len(cluster.replicas)) as pool:
        strikes, began = [], time.monotonic()
        for number, fault in enumerate(faults, 1):
            strikes.append(pool.submit(strike, fault, idle.get(), Random(random.random())))
            if fault is restart:  # other faults would find nothing running
                strikes[-1].result()
            time.sleep(max(pause / 2, began + number * pause - time.monotonic()))
    for done in strikes:
        done.result()
