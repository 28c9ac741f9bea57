from support.shell import steadrun


def test_the_demo_is_killed_refunds_once_and_replays(tmp_path):
    outcome = steadrun("demo", "--json")
    looked_up, refunded = outcome.json["runs"]
    assert (outcome.code, outcome.json["refunds"], outcome.json["diverged"]) == (0, 1, False)
    assert (looked_up["status"], refunded["diagnostics"]) == ("success", {"takeovers": 1})
    assert "scripted" in outcome.err and outcome.err.count("killed with SIGKILL") == 2
    assert "raylet" not in outcome.err
    assert not list(tmp_path.iterdir())
