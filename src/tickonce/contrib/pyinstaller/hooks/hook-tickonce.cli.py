"""The commands, each of which is imported when it is asked for."""

from PyInstaller.utils.hooks import collect_submodules  # type: ignore[import-untyped]

hiddenimports = collect_submodules("tickonce.cli")
