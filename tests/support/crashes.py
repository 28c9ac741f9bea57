"""Crashing a runtime at a chosen commit, and the person who then picks its run up."""

from contextlib import contextmanager, suppress

from steadrun import StoreError, UnknownRun
from steadrun.testing import LocalRuntime


@contextmanager
def dying(path, commit=None, after=False, when=None, **settings):
    """Yield a runtime whose store is gone for good just before, or after, that commit.

    Or at the first commit for which `when(runtime)` holds.
    """
    runtime = LocalRuntime(store=path, **settings)
    store, runtime.commits = runtime.store, 0
    append = store.append_together

    def mortal_append(records, *patience):
        nonlocal commit
        runtime.commits += 1
        if when and commit is None and when(runtime):
            commit = runtime.commits
        if commit is None or runtime.commits < commit + after:
            append(records, *patience)
        if commit is not None and runtime.commits >= commit:
            raise StoreError("crashed")

    store.append_together = mortal_append
    with runtime, suppress(StoreError):
        yield runtime


def see_through(runtime, agent, took_effect, run_id="r", prompt="go"):
    """Approve everything, and settle each doubt truthfully: `took_effect` gives its result."""
    try:
        result = runtime.resume(run_id, agent=agent)
    except UnknownRun:
        result = runtime.run(agent, prompt, id=run_id)
    while result.status == "waiting":
        item = result.pending[0]
        if item.kind == "approval":
            result = runtime.approve(run_id, item.id, agent=agent)
        elif (output := took_effect(item)) is not None:
            result = runtime.resolve(run_id, item.id, result=output, agent=agent)
        else:
            result = runtime.resolve(run_id, item.id, retry=True, agent=agent)
    return result
