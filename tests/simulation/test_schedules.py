"""The first few of the schedules that `make simulate` runs."""

import os
from pathlib import Path

import pytest

from simulation.faults import OF_PROCESSES, OF_THE_STORE
from simulation.world import simulate
from support.shell import python

SCHEDULES = 30


@pytest.fixture(scope="module")
def reports():
    return [simulate(seed) for seed in range(SCHEDULES)]


def test_every_promise_holds(reports):
    failures = [str(report) for report in reports if report.broken]
    assert not failures, "\n".join(failures)


def test_the_schedules_reach_what_the_promises_are_about(reports):
    reached = {name for report in reports for name in report.reached}
    assert reached >= {
        "a commit met a conflict",
        "a decision came too late",
        "a capped run lost a model call",
        "child_ended",
        "in doubt after a crash",
        "parallel calls",
        "takeover from a dead owner",
        "takeover from a living owner",
    }
    # Any change to the product shuffles the schedules, so a rare kind may miss so short a slice.
    kinds = {f"fault: {kind}" for kind in OF_PROCESSES + OF_THE_STORE}
    assert len(kinds - reached) <= 3


def test_a_seed_gives_the_same_trace_again_and_in_another_process(reports):
    last = reports[-4:]
    assert simulate(last[0].seed) == last[0]
    assert len({tuple(report.trace) for report in reports}) == SCHEDULES
    elsewhere = {"PYTHONPATH": str(Path(__file__).parents[1]), "PYTHONHASHSEED": "1"}
    arguments = "--seed", last[0].seed, "--schedules", len(last), "--processes", 1, "--trace"
    traced = python("-m", "simulation", *arguments, env=os.environ | elsewhere)
    assert traced.out.splitlines() == [line for report in last for line in report.trace]
