import time
from dataclasses import replace
from datetime import timedelta

import pytest

from steadrun.events.base import Record
from steadrun.projections.memory import catch_up, persistent
from steadrun.testing import call
from support.runs import results_seen, scripted

TABLES = ("namespaces", "runs", "entries", "terms", "notes")


class Memory:
    """Drives memory as agents do, on a clock that a test can move."""

    def __init__(self, runtime):
        self.runtime, self.store, self.days = runtime, runtime.store, 0

    @property
    def now(self):
        return time.time() + self.days * 86_400

    def do(self, *calls, prompt="go", mix=False, **options):
        """Run the calls, a round each, and return what the model was told."""
        agent = scripted(*calls, "done", tools=["memory"], memory=mix)
        assert self.runtime.run(agent, prompt, **options).status == "success"
        return results_seen(agent)

    def save(self, key, content, namespace=None, **more):
        saving = call("memory_save", key=key, content=content, **more)
        assert self.do(saving, namespace=namespace) == [f"Saved {key!r}."]

    def told(self, prompt, mix=True, agent=None, **options):
        """Return the instructions that a new run gets."""
        agent = scripted("ok", memory=mix, **agent or {})
        result = self.runtime.run(agent, prompt, **options)
        assert (result.status, result.diagnostics) == ("success", {})
        return agent.model.requests[0].preamble.instructions

    def entries(self, namespace="default"):
        return persistent.list_entries(self.store, namespace, self.now)

    def contents(self, namespace="default"):
        return sorted(entry.content for entry in self.entries(namespace))

    def dump(self):
        catch_up(self.store)
        return {t: sorted(self.store.query(f"SELECT * FROM memory_{t}"), key=repr) for t in TABLES}


@pytest.fixture
def memory(runtime, monkeypatch):
    driver, new = Memory(runtime), Record.new

    def later(*arguments, **more):
        record = new(*arguments, **more)
        return replace(record, at=record.at + timedelta(days=driver.days))

    monkeypatch.setattr(Record, "new", later)
    return driver
