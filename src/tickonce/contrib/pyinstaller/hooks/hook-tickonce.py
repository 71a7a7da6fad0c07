"""The stores' SQL and Lua, the dashboard's files, and the stores, which are imported once a URL names them."""

from PyInstaller.utils.hooks import collect_data_files  # type: ignore[import-untyped]

from tickonce.stores.urls import STORE_MODULES

datas = collect_data_files("tickonce")
hiddenimports = [f"tickonce.stores.{module}" for module in STORE_MODULES.values()]
