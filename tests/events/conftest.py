from contextlib import closing

import pytest

from steadrun.events.store import StoreAddress
from steadrun.events.stores import open_store
from support.postgres import shared_server
from support.stores import location  # noqa: F401


@pytest.fixture
def server():
    yield (postgres := shared_server())
    if not postgres.running:
        postgres.start()


@pytest.fixture
def store(location):  # noqa: F811
    with closing(open_store(StoreAddress(location))) as opened:
        yield opened
