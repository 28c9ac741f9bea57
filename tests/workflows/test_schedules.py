"""Schedules: one run for each due time, or a skip with its reason."""

from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from steadrun import Run, SetupError, UnknownRun, workflow
from steadrun.testing import LocalRuntime
from support.runs import scripted, until
from workflows.shop import NOON


@workflow
async def tick(run: Run) -> str:
    return run.now().isoformat()


@workflow
async def stuck(run: Run) -> None:
    await run.wait_for("go")


def times(runtime):
    return sorted(datetime.fromisoformat(result.output) for result in runtime.list())


def skips(runtime, name):
    history = runtime.schedule_history(name)
    return [(e["reason"], e["times"]) for e in history if e["kind"] == "schedule_skipped"]


def test_an_agent_runs_at_each_time_with_its_prompt_and_options():
    agent = scripted("Summed up.", name="digest", repeat_last=True)
    with LocalRuntime(now=NOON, serve=[agent]) as runtime:
        added = runtime.schedule(
            "daily", agent, "Sum up", cron="0 7 * * *", timezone="europe/oslo", session="s"
        )
        assert added.next_at == datetime(2030, 1, 2, 6, tzinfo=UTC)
        runtime.advance("2d")
        assert [(r.run_id, r.prompt, r.session, r.output) for r in runtime.list()] == [
            (f"daily@2030010{day}T060000Z", "Sum up", "s", "Summed up.") for day in (3, 2)
        ]


@pytest.mark.parametrize(
    "start, cron, expected",
    [
        ("2030-11-02", "30 1 * * *", ["02 01:30 -0400", "03 01:30 -0400", "04 01:30 -0500"]),
        ("2030-03-09", "30 2 * * *", ["09 02:30 -0500", "10 03:00 -0400", "11 02:30 -0400"]),
    ],
)
def test_a_fixed_time_runs_once_a_day_when_the_clocks_change(start, cron, expected):
    zone = ZoneInfo("America/New_York")
    with LocalRuntime(
        now=datetime.fromisoformat(start).replace(tzinfo=zone), serve=[tick]
    ) as runtime:
        runtime.schedule("s", tick, cron=cron, timezone=zone.key)
        runtime.advance("70h")
        assert [f"{at.astimezone(zone):%d %H:%M %z}" for at in times(runtime)] == expected


def test_an_hourly_schedule_runs_in_both_of_the_hours_that_share_a_name():
    start = datetime(2030, 11, 3, 4, 1, tzinfo=UTC)
    with LocalRuntime(now=start, serve=[tick]) as runtime:
        runtime.schedule("s", tick, cron="0 * * * *", timezone="America/New_York")
        runtime.advance("4h")
        assert [at.hour for at in times(runtime)] == [5, 6, 7, 8]


def test_an_overlap_is_skipped_with_its_reason_unless_allowed():
    with LocalRuntime(now=NOON, serve=[stuck]) as runtime:
        runtime.schedule("one", stuck, every="10m")
        runtime.schedule("many", stuck, every="10m", overlap="allow")
        runtime.advance("35m")
        assert sorted(r.run_id.partition("@")[0] for r in runtime.list()) == ["many"] * 3 + ["one"]
        assert skips(runtime, "one") == [("overlap", 1)] * 2
        assert "is still waiting (signal)" in runtime.schedule_history("one", 1)[0]["detail"]


@pytest.mark.parametrize("timing", [{"every": "1h"}, {"cron": "0 * * * *"}])
@pytest.mark.parametrize("missed, runs, skipped", [("latest", 1, 23), ("skip", 0, 24)])
def test_of_missed_times_only_the_latest_is_made_up(timing, missed, runs, skipped):
    with LocalRuntime(now=NOON, store="s") as runtime:
        runtime.schedule("s", tick, missed=missed, **timing)
    with LocalRuntime(now=NOON + timedelta(hours=24.5), store="s", serve=[tick]) as runtime:
        runtime.advance(0)
        assert (len(runtime.list()), skips(runtime, "s")) == (runs, [("missed", skipped)])
        assert runtime.schedules()[0].next_at == NOON + timedelta(hours=25)


def test_each_time_starts_one_run_however_many_workers_there_are(location):
    with ExitStack() as stack:
        workers = [
            stack.enter_context(LocalRuntime(store=location, serve=[tick])) for _ in range(3)
        ]
        first = workers[0].schedule("s", tick, every="1s", overlap="allow").next_at
        until(lambda: len(workers[1].list(status="success")) >= 3)
        workers[2].pause_schedule("s")
        fired = [e for e in workers[0].schedule_history("s") if e["kind"] == "schedule_fired"]
        assert sorted(r.run_id for r in workers[0].list()) == [e["last_run"] for e in fired]
        offsets = [(datetime.fromisoformat(e["due"]) - first).total_seconds() for e in fired]
        assert offsets == sorted({round(offset) for offset in offsets})


def test_setting_pausing_and_removing():
    with LocalRuntime(now=NOON, serve=[tick]) as runtime:
        runtime.schedule("s", tick, every="1h")
        runtime.advance("50m")
        runtime.schedule("s", tick, every="1h")
        assert len(runtime.schedule_history("s")) == 1
        runtime.advance("20m")
        runtime.pause_schedule("s")
        assert [(s.name, s.next_at, s.paused) for s in runtime.schedules()] == [("s", None, True)]
        runtime.advance("5h")
        assert runtime.schedule("s", tick, every="2h").paused
        runtime.resume_schedule("s")
        runtime.advance("3h")
        runtime.unschedule("s")
        runtime.advance("1d")
        assert [at - NOON for at in times(runtime)] == [timedelta(minutes=m) for m in (60, 490)]
        assert (runtime.schedules(), skips(runtime, "s")) == ([], [])
        with pytest.raises(UnknownRun, match="no schedule 's'"):
            runtime.pause_schedule("s")
        runtime.rebuild()
        assert runtime.schedule("s", tick, every="1h").next_at == runtime.now + timedelta(hours=1)


@pytest.mark.parametrize(
    "options, words",
    [
        ({}, "exactly one"),
        ({"cron": "* * * * *", "every": "1h"}, "exactly one"),
        ({"cron": "61 * * * *"}, "no cron expression"),
        ({"cron": "0 0 30 2 *"}, "cron expression"),
        ({"cron": "0 7 * * *", "timezone": "../Mars"}, "no time zone"),
        ({"every": "0.1s"}, "at least 1 s"),
        ({"every": "soon"}, "every"),
        ({"every": "1h", "overlap": "queue"}, "overlap"),
    ],
)
def test_a_wrong_schedule_is_refused(runtime, options, words):
    with pytest.raises(SetupError, match=words):
        runtime.schedule("s", tick, **options)
    assert runtime.schedules() == []
