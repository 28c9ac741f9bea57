"""Choosing the store for a location."""

from importlib.util import find_spec

from steadrun.errors import SetupError
from steadrun.events.sqlite import SqliteStore
from steadrun.events.store import Store, StoreAddress


def open_store(address: StoreAddress) -> Store:
    scheme, is_url, _ = address.location.partition("://")
    if not is_url:
        return SqliteStore(address)
    if scheme not in ("postgresql", "postgres"):
        raise SetupError(
            "STEADRUN_STORE takes the path of a SQLite file or a postgresql:// URL, "
            f"not a {scheme}:// URL"
        )
    if not (find_spec("psycopg") and find_spec("psycopg_pool")):
        raise SetupError("a PostgreSQL store needs an extra: pip install 'steadrun[postgres]'")
    from steadrun.events.postgres import PostgresStore

    return PostgresStore(address)
