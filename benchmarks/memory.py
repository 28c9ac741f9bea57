"""Memory's speed: `python benchmarks/memory.py [ENTRIES]`. Starts no Ray."""

import random
import statistics
import sys
import time
from contextlib import closing
from itertools import accumulate

from steadrun import Agent
from steadrun.events.base import Record
from steadrun.events.memory import Claim, MemoryLimitSet
from steadrun.events.stores import open_store
from steadrun.projections.memory import catch_up, persistent, tables
from steadrun.projections.memory.entries import MemoryEntry, Mention
from steadrun.projections.memory.prompt import recall_for
from steadrun.projections.runs import load_run
from steadrun.testing import LocalRuntime, ScriptedModel, call

QUERIES = 200
VOCABULARY = [f"w{n}" for n in range(30_000)]
ZIPF = list(accumulate(1 / rank for rank in range(1, len(VOCABULARY) + 1)))

chance = random.Random(0)


def sentence(length):
    return " ".join(chance.choices(VOCABULARY, cum_weights=ZIPF, k=length))


def fill(store, texts):
    """Write the rows that saves would leave, in one commit, and not in one for each."""
    record = Record.new("run:seed", 1, MemoryLimitSet(entries=1))

    def statements():
        for n, text in enumerate(texts):
            mention = Mention.of(record, Claim(text=text, key=f"k{n}"), "tool", n)
            entry = MemoryEntry(
                number=n - len(texts),
                written=1,
                mentions=(mention,),
                content=text,
                importance=chance.randint(3, 7),
                used_at=time.time() - chance.uniform(0, 20 * 86_400),
            )
            yield from tables.replacing("default", None, entry)
        yield "INSERT INTO memory_namespaces VALUES ('default', ?, ?)", (len(texts), 2 * len(texts))

    catch_up(store)
    store.project(tables.NAME, None, 0, statements())


def report(name, work, inputs):
    times, results = [], []
    for one in inputs:
        began = time.perf_counter()
        results.append(work(one))
        times.append(1000 * (time.perf_counter() - began))
    p95 = statistics.quantiles(times, n=20)[-1]
    print(f"{name}: median {statistics.median(times):.1f} ms, p95 {p95:.1f}, most {max(times):.1f}")
    return results


def main(size):
    texts = [sentence(12) for _ in range(size)]
    with LocalRuntime() as runtime:
        store = runtime.store
        fill(store, texts)

        def recall(text, source=store):
            found = persistent.recall(source, "default", text, time.time())
            return [one.entry.content for one in found]

        def recall_on_a_new_connection(text):
            with closing(open_store(store.address)) as fresh:
                return recall(text, fresh)

        def started(prompt):
            agent = Agent(model=ScriptedModel("ok"), memory=True)
            return load_run(store, runtime.run(agent, prompt).run_id)

        def save(text):
            model = ScriptedModel(call("memory_save", key=text[:40], content=text), "ok")
            runtime.run(Agent(model=model, tools=["memory"]), "go")
            catch_up(store)

        print(f"{size:,} entries")
        recall("warm")
        targets = chance.choices(texts, k=QUERIES)
        queries = [" ".join(chance.sample(text.split(), 5)) for text in targets]
        found = report("5 words of an entry", recall, queries)
        hits = sum(target in some for target, some in zip(targets, found, strict=True))
        print(f"  the entry was in the top ten for {hits} of {QUERIES}")
        limit, persistent.SCORED_IN_FULL = persistent.SCORED_IN_FULL, size
        missed = [(t, q) for t, q, f in zip(targets, queries, found, strict=True) if t not in f]
        lost = sum(target in recall(query) for target, query in missed)
        persistent.SCORED_IN_FULL = limit
        print(f"  scoring every entry finds {lost} of the other {len(missed)}")
        report("the 5 commonest words", recall, [" ".join(VOCABULARY[:5])] * 50)
        report("100 words", recall, [sentence(100) for _ in range(50)])
        report("on a new connection", recall_on_a_new_connection, queries[:50])
        states = (started(sentence(15)) for _ in range(50))
        report("a run's whole recall step", lambda s: recall_for(store, s, time.time()), states)
        report("a run that saves, and its fold", save, [sentence(12) for _ in range(50)])


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100_000)
