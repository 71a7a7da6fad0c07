"""Names for unnamed lines, which depend on what a line says and not on where it stands."""

import re
from collections import Counter
from dataclasses import replace
from hashlib import blake2b

from tickonce.contrib.crontab.model import Entry
from tickonce.contrib.crontab.programs import first_word


def default_name(spec: str, command: str, user: str | None = None) -> str:
    """Such as `cron:backup.sh-1f3a9c2e`. Arguments, which may hold passwords, go only into the hash."""
    label = re.sub(r"[^A-Za-z0-9._-]", "", first_word(command).rpartition("/")[2])[:40] or "line"
    when = spec if user is None else f"{spec} as {user}"
    return f"cron:{label}-{_digest(when, *command.split())}"


def tell_twins_apart(entries: list[Entry]) -> list[Entry]:
    """Cron runs a repeated line each time. Such lines are told apart by what else they have, or else numbered."""
    uses = Counter(entry.name for entry in entries)
    seen: Counter[str] = Counter()
    named = []
    for entry in entries:
        name = entry.name
        if uses[name] > 1:
            settings = (f"{key}={value}" for each in (entry.env, entry.options) for key, value in sorted(each.items()))
            name += f"-{_digest(entry.command, entry.stdin or '', *settings)}"
        seen[name] += 1
        named.append(replace(entry, name=name if seen[name] == 1 else f"{name}-{seen[name]}"))
    return named


def _digest(*parts: str) -> str:
    return blake2b("\0".join(parts).encode(), digest_size=4).hexdigest()
