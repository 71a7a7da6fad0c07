"""Which tests are marked `slow`. A bare `pytest` leaves them out, and CI runs them in a step of their own."""

from collections import defaultdict

STORES = ("sqlite", "postgres", "mysql", "redis", "mongodb")

ON_MONGODB = ("stores/test_conformance.py", "promises/")
"""MongoDB may be emulated, so only these stay on it."""

TOO_BIG_FOR_MONGODB = ("test_a_batch_of_thousands", "test_the_longest_names")

ON_ONE_STORE = {
    "faults/test_chaos.py::test_no_promise_is_broken": "sqlite",
    "faults/test_limits.py": "redis",
    "faults/test_outages.py": "mysql",
    "faults/": "postgres",
    "containment/test_gil.py": "sqlite",
    "upgrades/test_rolling.py": "postgres",
    "upgrades/test_shop.py": "sqlite",
    "accounting/test_edits.py::test_no_tick_is_claimed_after": "postgres",
    "cli/test_demo.py": "sqlite",
}
"""These start real workers on each store in turn. Where a test has a copy on this store, only that copy stays."""

LONG = (
    "containment/test_gil.py::test_an_endless_call",
    "containment/test_gil.py::test_one_that_never_lets_go",
    "containment/test_gil.py::test_with_a_longer_lease",
    "containment/test_neighbours.py::test_ticks_that_kill_workers",
    "containment/test_processes.py::test_djangos_orm",
    "docs/test_typing.py",
    "frameworks/test_celery.py::test_the_rows_of_django_celery_beat",
    "limits/test_cut_writes.py",
    "simulation/pipeline/test_pipeline.py",
    "simulation/test_simulation.py::test_one_release",
    "test_benchmarks.py::test_limits_and_steps",
    "test_benchmarks.py::test_the_dashboard",
    "upgrades/test_rolling.py::test_each_release",
    "web/test_deployments.py",
    "web/test_layout.py",
    "web/test_operator.py",
)
"""Each of these takes long, and has shorter neighbours that stay."""


def mark_slow(items):
    copies = defaultdict(list)
    for item in items:
        name = name_of(item)
        copies[name].append(item)
        if name.startswith(LONG) or (uses_mongodb(item) and not stays_on_mongodb(name)):
            item.add_marker("slow")
    for name, group in copies.items():
        kept = next((store for prefix, store in ON_ONE_STORE.items() if name.startswith(prefix)), None)
        if any(kept in stores_of(item) for item in group):
            for item in group:
                if kept not in stores_of(item):
                    item.add_marker("slow")


def stays_on_mongodb(name):
    return name.startswith(ON_MONGODB) and not any(each in name for each in TOO_BIG_FOR_MONGODB)


def uses_mongodb(item):
    return "mongodb" in name_of(item) or "mongodb" in stores_of(item) or "mongodb_server" in item.fixturenames


def name_of(item):
    return item.nodeid.removeprefix("tests/").partition("[")[0]


def stores_of(item):
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    return [each for each in parameters if isinstance(each, str) and each in STORES]
