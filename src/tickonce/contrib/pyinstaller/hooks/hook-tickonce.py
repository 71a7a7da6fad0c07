"""The stores' SQL and Lua, the dashboard's files, and what is imported by its name: stores, zones and holidays."""

from PyInstaller.utils.hooks import collect_data_files, collect_submodules  # type: ignore[import-untyped]

from tickonce.stores.urls import STORE_MODULES

datas = collect_data_files("tickonce")
hiddenimports = [
    *(f"tickonce.stores.{module}" for module in STORE_MODULES.values()),
    "tzdata",
    *collect_submodules("holidays"),  # none, if that extra is not installed
]
