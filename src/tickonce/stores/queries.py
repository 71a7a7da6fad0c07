"""Files of named SQL blocks."""

import re
from pathlib import Path
from string import Template
from typing import Final

PARAMETER: Final = r"(?<![\w':]):(\w+)"


def read_queries(path: Path, **constants: object) -> dict[str, str]:
    """Return the blocks that follow each `-- name:` line, with `$name` standing for a constant or an earlier block."""
    _, *parts = re.split(r"(?m)^-- name: (\w+)$", path.read_text("utf-8"))
    blocks: dict[str, str] = {}
    for name, text in zip(parts[::2], parts[1::2], strict=True):
        blocks[name] = Template(re.sub(r"(?m)^ *--.*\n", "", text).strip()).safe_substitute(constants | blocks)
    return blocks
