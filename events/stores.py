"""Choosing the store for a location."""

from steadrun.errors import SetupError
from steadrun.events.sqlite import SqliteStore
from steadrun.events.store import Store, StoreAddress


def open_store(address: StoreAddress) -> Store:
    scheme, is_url, _ = address.location.partition("://")
    if is_url:
        raise SetupError(f"STEADRUN_STORE takes the path of a SQLite file, not a {scheme}:// URL")
    return SqliteStore(address)
