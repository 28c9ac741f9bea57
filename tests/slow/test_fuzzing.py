import json
import sys
from pathlib import Path

from support.serving import TOKEN, rested
from support.shell import finish, spawn, write


def test_schemathesis_finds_no_server_error(http):
    # Real ids and a real agent, so that requests reach past the first refusal.
    http.post("/v1/runs", json={"agent": "shop", "prompt": "go", "id": "r"})
    rested(http, "r")
    document = http.get("/openapi.json").json()
    document["components"]["schemas"]["Start"]["properties"]["agent"]["enum"] = ["greeter"]
    document["components"]["schemas"]["Start"]["properties"]["model"] = {
        "enum": [None, "fake", "?"]
    }
    document["components"]["schemas"]["Start"]["required"] = ["agent", "prompt"]
    document["components"]["schemas"]["Start"]["properties"]["prompt"] = {
        "type": "string",
        "minLength": 1,
    }
    document["components"]["schemas"]["Fork"]["properties"]["model"] = {"enum": [None, "fake", "?"]}
    for operation in (
        operation for path in document["paths"].values() for operation in path.values()
    ):
        for parameter in operation.get("parameters", ()):
            fixed = {"id": ["r", "absent", "\0"], "wait": [0, 0.01], "until": ["rest"]}
            if parameter["name"] in fixed:
                parameter["schema"] = {"enum": fixed[parameter["name"]]}
                parameter["required"] = True
    arguments = [
        *("run", write("openapi.json", json.dumps(document)), "--url", http.url),
        *("--header", f"Authorization: Bearer {TOKEN}", "--checks", "not_a_server_error"),
        *(
            "--phases",
            "fuzzing",
            "--max-examples",
            "20",
            "--seed",
            "1",
            "--generation-deterministic",
        ),
    ]
    outcome = finish(spawn(*arguments, program=[Path(sys.executable).with_name("schemathesis")]))
    assert outcome.code == 0, outcome.out
    assert len(http.get("/v1/runs").json()) > 1
