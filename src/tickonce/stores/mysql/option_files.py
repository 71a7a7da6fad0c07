"""Option files such as my.cnf, read as MySQL's own clients read them.

PyMySQL's reader passes over a demand to verify the server, and fails on includes and on repeated options.
"""

import re
from collections.abc import Container, Iterator
from pathlib import Path
from typing import Final

_USUAL_FILES: Final = ("/etc/my.cnf", "/etc/mysql/my.cnf", "~/.my.cnf")
_CLIENT_GROUPS: Final = {"client", "client-server", "client-mariadb"}
_DEEPEST: Final = 10
_ESCAPES: Final = {"b": "\b", "t": "\t", "n": "\n", "r": "\r", "s": " ", "\\": "\\", '"': '"', "'": "'"}
_BEFORE_COMMENT: Final = re.compile(r"""(?:(["'])(?:\\.|(?!\1).)*\1?|[^#])*""")
_SWITCH: Final = re.compile(r"(?:loose_)?(?:(?P<off>skip_|disable_)|enable_)?(?P<name>.*)")


def read_options(file: str | None, group: str | None) -> dict[str, str]:
    """Return the last value of each option for clients, or for `group`. Raises `OSError` for an unusable file."""
    paths = [Path(name).expanduser() for name in ([file] if file else _USUAL_FILES)]
    groups = _CLIENT_GROUPS | {(group or "client").lower()}
    return dict(option for path in paths if file or path.exists() for option in _options(path, groups, 0))


def _options(path: Path, groups: Container[str], depth: int) -> Iterator[tuple[str, str]]:
    if depth > _DEEPEST:
        raise OSError(f"{path} includes itself")
    group = None
    for line in map(str.strip, path.read_text("utf-8-sig", "surrogateescape").split("\n")):
        if include := re.fullmatch(r"!include(dir)?\s+(.+)", line):
            target = path.parent / include[2]
            for included in sorted(target.glob("*.cnf")) if include[1] else [target]:
                yield from _options(included, groups, depth + 1)
        elif heading := re.match(r"\[(.*?)\]", line):
            group = heading[1].strip().lower()
        elif line and not line.startswith(("#", ";")):
            if group is None:
                raise OSError(f"{path} has an option before its first group, such as [client]")
            if group in groups:
                yield _option(line)


def _option(line: str) -> tuple[str, str]:
    text = _BEFORE_COMMENT.match(line)
    assert text is not None
    spelling, equals, value = map(str.strip, text[0].partition("="))
    switch = _SWITCH.match(spelling.lower().replace("-", "_"))
    assert switch is not None
    if not equals:  # a bare `password` asks for one at the terminal
        return switch["name"], "" if switch["name"] == "password" else "false" if switch["off"] else "true"
    unquoted = re.sub(r"""^(["'])(.*)\1$""", r"\2", value)
    return switch["name"], re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[0]), unquoted)
