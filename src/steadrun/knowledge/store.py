"""steadrun's own knowledge store: a namespace's recipes, as a stream of events."""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from steadrun.errors import Refused
from steadrun.events.base import Record
from steadrun.events.knowledge import (
    Draft,
    RecipeEvent,
    RecipeManaged,
    RecipeSubmitted,
    knowledge_stream,
)
from steadrun.events.store import Conflict, Store
from steadrun.knowledge.ranking import duplicate_of
from steadrun.knowledge.recipes import Recipe, fold_recipes, managed


@dataclass
class _Folded:
    seq: int = 0
    recipes: dict[str, Recipe] = field(default_factory=dict)
    keys: dict[str, str] = field(default_factory=dict)
    lock: threading.RLock = field(default_factory=threading.RLock)


_folds: WeakKeyDictionary[Store, dict[str, _Folded]] = WeakKeyDictionary()


class RecipeStore:
    def __init__(self, store: Store, namespace: str) -> None:
        self._store, self._stream = store, knowledge_stream(namespace)
        self._folded = _folds.setdefault(store, {}).setdefault(namespace, _Folded())

    def recipes(self) -> list[Recipe]:
        with self._folded.lock:
            return list(self._catch_up().recipes.values())

    def submit(self, draft: Draft, key: str, run_id: str | None) -> Recipe:
        def submission(recipes: dict[str, Recipe]) -> RecipeEvent:
            if twin := duplicate_of(draft, recipes.values()):
                raise Refused(f"it duplicates recipe {twin.id} ({twin.state}): {twin.title}")
            return RecipeSubmitted(
                recipe=f"k{len(recipes) + 1}", key=key, run_id=run_id, draft=draft
            )

        return self._append(key, submission)

    def manage(self, change: RecipeManaged) -> Recipe:
        def checked(recipes: dict[str, Recipe]) -> RecipeEvent:
            managed(one_of(list(recipes.values()), change.recipe), change)
            return change

        return self._append(change.key, checked)

    def _append(self, key: str, make: Callable[[dict[str, Recipe]], RecipeEvent]) -> Recipe:
        with self._folded.lock:
            while key not in (folded := self._catch_up()).keys:
                event = self._store.scrub(make(folded.recipes))
                with suppress(Conflict):
                    self._store.append([Record.new(self._stream, folded.seq + 1, event)])
            return folded.recipes[folded.keys[key]]

    def _catch_up(self) -> _Folded:
        folded = self._folded
        events = [record.event for record in self._store.read(self._stream, folded.seq)]
        fold_recipes(folded.recipes, events)
        folded.keys |= {
            event.key: event.recipe for event in events if isinstance(event, RecipeEvent)
        }
        folded.seq += len(events)
        return folded


def one_of(recipes: Sequence[Recipe], recipe_id: str) -> Recipe:
    found = next(
        (recipe for recipe in recipes if recipe.id.lower() == recipe_id.strip().lower()), None
    )
    if found is None:
        raise Refused(f"there is no recipe {recipe_id!r}")
    return found
