"""PyInstaller finds its hooks through an entry point. They name what it cannot see in the imports."""

from pathlib import Path


def hook_folders() -> list[str]:
    return [str(Path(__file__).with_name("hooks"))]
