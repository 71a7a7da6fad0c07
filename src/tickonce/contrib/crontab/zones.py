"""The host's zone, and the built-in job that fails while hosts disagree about it."""

import time
from collections.abc import Iterator
from datetime import datetime
from functools import partial
from typing import Final

from tickonce.api.scheduler import Scheduler
from tickonce.cluster import directory
from tickonce.errors import ConfigurationError, InvalidValue
from tickonce.policy.formats import Manifest
from tickonce.policy.names import is_built_in
from tickonce.registry.definitions import Definition
from tickonce.registry.handlers import Handler
from tickonce.timetables import every
from tickonce.values.times import zone

PREFIX: Final = "tickonce:crontab-zone:"
"""The zone goes in the job's name, since a worker's list of jobs is what the others can see of it."""

_ALSO_UTC: Final = ("UCT", "Universal", "Zulu", "UTC", "GMT")


def host_zone() -> str:
    """The name of the zone that the host's clock shows."""
    from tzlocal import get_localzone_name

    try:
        name = get_localzone_name() or "UTC"
        offset = datetime.now(zone(name)).utcoffset()
    except (LookupError, ValueError):
        offset = None
    # A zone file that is mounted into a container keeps the name of the one that it hides.
    if offset is None or offset.total_seconds() != time.localtime().tm_gmtoff:
        raise InvalidValue(
            "The name of this host's time zone cannot be told. Put CRON_TZ=Europe/Paris, or another zone, above."
        )
    return "UTC" if name.removeprefix("Etc/") in _ALSO_UTC else name


def zone_check(scheduler: Scheduler, own_zone: str) -> Definition:
    name = PREFIX + own_zone
    return Definition(
        name=name,
        handler=Handler(partial(_compare_zones, scheduler, own_zone), name),
        pool="built_in",
        timetable=every(scheduler.core.settings.lease / 2000, tz="UTC"),
        description="Checks that the hosts which share a crontab are in one time zone.",
    )


def _compare_zones(scheduler: Scheduler, own_zone: str) -> None:
    namespace = scheduler.core.namespace
    beats = directory.live_heartbeats(namespace)
    manifests = directory.manifests(namespace, beats)
    hosts = {beat.manifest: beat.host for beat in beats.values()}
    zoned = [(name, hosts[digest], each) for digest, each in manifests.items() for name in _zones(each)]
    for host, ours in ((host, each) for name, host, each in zoned if name == own_zone):
        for other_zone, other_host, theirs in zoned:
            if other_zone != own_zone and _differ(ours, theirs):
                raise ConfigurationError(
                    f"Hosts disagree about the crontab's time zone: {host} has {own_zone} and {other_host} has "
                    f"{other_zone}. Set CRON_TZ at the top of the file."
                )


def _zones(manifest: Manifest) -> Iterator[str]:
    return (job.removeprefix(PREFIX) for job in manifest.digests if job.startswith(PREFIX))


def _differ(ours: Manifest, theirs: Manifest) -> bool:
    """Whether they read a line that they share in two ways. Unrelated crontabs may be in any zones."""
    return any(theirs.digests.get(job, own) != own for job, own in ours.digests.items() if not is_built_in(job))
