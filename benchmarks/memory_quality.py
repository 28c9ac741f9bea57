"""Recall's quality on a model-labelled set: `python benchmarks/memory_quality.py`.

Needs the embeddings extra, and downloads its model.
"""

import os
import time
from pathlib import Path

import yaml

from steadrun import Agent
from steadrun.projections.memory import persistent
from steadrun.testing import LocalRuntime, ScriptedModel, call


def rank_of(store, question, answer):
    found = persistent.recall(store, "default", question, time.time())
    return next((n for n, one in enumerate(found, 1) if answer in one.entry.content), float("inf"))


def main():
    rows = yaml.safe_load(Path(__file__).with_name("memory_set.yml").read_text())
    with LocalRuntime() as runtime:
        for n, (content, *_) in enumerate(rows):
            model = ScriptedModel(call("memory_save", key=f"k{n}", content=content), "ok")
            runtime.run(Agent(model=model, tools=["memory"]), "go")
        for scoring, switch in (("lexical", "false"), ("embeddings", "true")):
            os.environ["STEADRUN_MEMORY_EMBEDDINGS"] = switch
            for column, questions in ((1, "shared words"), (2, "paraphrases")):
                ranks = [rank_of(runtime.store, row[column], row[0]) for row in rows]
                first, ten = (sum(rank <= most for rank in ranks) for most in (1, 10))
                reciprocal = sum(1 / rank for rank in ranks) / len(ranks)
                print(
                    f"{scoring}, {questions}: first {first}, top ten {ten}, of {len(ranks)}; "
                    f"MRR {reciprocal:.2f}"
                )


if __name__ == "__main__":
    main()
