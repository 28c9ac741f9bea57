"""The supervisor's pool, with actors that the test starts, feeds and kills by hand."""

import asyncio
from contextlib import closing
from types import SimpleNamespace

import pytest

from steadrun.actors import messages, pool, supervisor
from steadrun.actors.pool import Limits
from steadrun.actors.supervisor import Supervisor
from steadrun.events.store import StoreAddress
from steadrun.events.stores import open_store


class Actor:
    def __init__(self):
        self.orders, self.said = [], asyncio.Queue()

    def send(self, order):
        self.orders.append(order)

    async def news(self):
        if isinstance(item := await self.said.get(), Exception):
            raise item
        return [item]

    def kill(self):
        pass


class Scene:
    def __init__(self, store, starting_at_once):
        self.actors = []
        self.supervisor = Supervisor(store, Limits(16, 1, starting_at_once), self._spawn)

    def _spawn(self):
        self.actors.append(Actor())
        return self.actors[-1]

    def submit(self, *run_ids):
        for run_id in run_ids:
            self.supervisor.send(messages.Job(run_id, None, {}, None))

    async def hear(self, number, item):
        self.actors[number].said.put_nowait(item)
        for _ in range(5):
            await asyncio.sleep(0)


@pytest.fixture
def store(tmp_path):
    with closing(open_store(StoreAddress(str(tmp_path / "store.sqlite")))) as opened:
        yield opened


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    for module in (pool, supervisor):
        monkeypatch.setattr(module, "time", clock)
    return clock


def test_the_pool_grows_only_for_runs_that_would_wait_longer_than_an_actor_takes(store, clock):
    async def main():
        scene = Scene(store, starting_at_once=1)
        scene.submit("a", "b", "c", "d", "e", "f")
        clock.now += 0.05
        await scene.hear(0, messages.Ready())
        clock.now += 0.05
        await scene.hear(0, messages.JobDone("a"))
        await scene.hear(0, messages.JobDone("b"))
        await scene.hear(1, messages.Ready())
        while_places_come_free = len(scene.actors)
        clock.now += 1
        await asyncio.sleep(0.2)
        return while_places_come_free, len(scene.actors)

    assert asyncio.run(main()) == (2, 3)


def test_runs_that_came_one_by_one_delay_no_later_pair(store, clock):
    async def main():
        scene = Scene(store, starting_at_once=1)
        scene.submit("a")
        clock.now += 2
        await scene.hear(0, messages.Ready())
        await scene.hear(0, messages.JobDone("a"))
        scene.submit("b", "c")
        return len(scene.actors)

    assert asyncio.run(main()) == 2


@pytest.mark.parametrize(("starting_at_once", "failed"), [(4, []), (1, ["a"])])
def test_actors_that_die_unborn_fail_a_run_only_one_after_another(
    store, clock, starting_at_once, failed
):
    async def main():
        scene = Scene(store, starting_at_once)
        scene.submit("a", "b", "c", "d")
        for number in range(supervisor.MAX_FRUITLESS_CRASHES):
            clock.now += 1
            await scene.hear(number, messages.Lost("its node died"))
        news = await scene.supervisor.news()
        return [item.key for item in news if isinstance(item, messages.JobDone)]

    assert asyncio.run(main()) == failed
