from pathlib import Path

from support.shell import python, steadrun


def test_the_demo_is_killed_refunds_once_and_replays(tmp_path):
    outcome = steadrun("demo", "--json")
    looked_up, refunded, ordered = outcome.json["runs"]
    assert (outcome.code, outcome.json["refunds"], outcome.json["diverged"]) == (0, 1, False)
    assert (looked_up["status"], refunded["diagnostics"]) == ("success", {"takeovers": 1})
    assert "scripted" in outcome.err and outcome.err.count("killed with SIGKILL") == 3
    assert (ordered["output"], ordered["diagnostics"]["takeovers"]) == ("shipped 17", 1)
    assert outcome.json["warehouse"] == ["reserved 17", "captured 2500 cents on 17", "shipped 17"]
    assert "raylet" not in outcome.err
    assert not list(tmp_path.iterdir())


def test_the_order_example_runs_with_no_key(tmp_path):
    outcome = python(Path(__file__).parents[2] / "examples/order_process.py")
    assert "order 18 needs a review" in outcome.out and "order 19: error" in outcome.out, outcome
    log = (tmp_path / "warehouse.log").read_text().splitlines()
    assert [line.split()[0] for line in log] == [
        *["reserved", "captured", "shipped"] * 2,
        *["reserved", "captured", "refunded", "released"],
    ]
