"""Noticing a file that other hosts may share, as on a volume that is mounted into every replica."""

import re
from pathlib import Path
from typing import Final

_NETWORK_KINDS: Final = r"nfs\d?|cifs|smb\w*|ceph|lustre|fuse\.(glusterfs|sshfs|gcsfuse|s3fs)"


def report_network_disk(path: Path) -> list[str]:
    """Return a sentence for `inspect`. It is no refusal, since such a disk works while only one host uses the file."""
    import psutil

    kinds = {Path(mount.mountpoint): mount.fstype for mount in psutil.disk_partitions(all=True)}
    kind = next((kinds[folder] for folder in path.resolve().parents if folder in kinds), "")
    if not re.fullmatch(_NETWORK_KINDS, kind):
        return []
    return [
        f"The SQLite file {path} is on a network file system ({kind}). If two hosts use it, ticks run twice and the "
        "file is damaged. Move it to a local disk, or use PostgreSQL, MySQL, Redis or MongoDB."
    ]
