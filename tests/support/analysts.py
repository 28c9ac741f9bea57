"""A scripted analyst and producer that work from what they are shown, as a model would."""

import json
import re

from steadrun.events.messages import ToolMessage, UserMessage
from steadrun.testing import call
from support.vendor import completion

REPORT = "# Findings\n\n" + "\n".join(
    f"- Point {n}: the code keeps to one clear rule here." for n in range(12)
)


def submission(title, source, **more):
    fields = {"description": title, "trigger": "x", "when_clause": "always", "do_clause": title}
    return call(
        "knowledge_submit",
        title=title,
        kind="rule",
        content={"markdown": title},
        reasoning={"sources": [source]},
        **fields,
        **more,
    )


def work(prompt, said, results):
    """`said` is what the kernel has told it, and `results` what its tools returned."""
    phase = re.findall(r"Phase ([A-Z]+)", " ".join(said))[-1]
    if "Result of the stage 'analyze'" in prompt:
        if phase == "SUMMARIZE":
            return json.dumps({"summary": "Submitted."})
        found = json.loads(prompt.partition("'analyze':\n")[2].partition("\n")[0])["findings"]
        return [submission(one["finding"], one["sources"][0]) for one in found]
    if phase in ("SCAN", "SUMMARIZE"):
        return "1. Read the files." if phase == "SCAN" else REPORT
    read = re.findall(r"\[(E-\d+)\] (\S+) lines 1-", "\n".join(results))
    if not read:
        listed = re.search(r"Files \(\d+\): (.*)", prompt)
        files = (
            listed[1].split(", ")[:3]
            if listed
            else ["shop/cart.py", "shop/tax.py", "shop/stock.py"]
        )
        return [call("code_read", path=path, start_line=1, end_line=8) for path in files]
    if any("Noted" in result for result in results):
        return "Verified."
    names = (re.sub(r"\W", "", path) for _, path in read)
    return [
        call(
            "memory_note_finding",
            finding=f"Rule{name} x{name} y{name}",
            evidence_refs=[f"{label}@1-2"],
        )
        for (label, _), name in zip(read, names, strict=True)
    ]


def diligent(request):
    said = [message.text for message in request.messages if isinstance(message, UserMessage)]
    return work(said[0], said[1:], [m.text for m in request.messages if isinstance(m, ToolMessage)])


def over_http(request):
    """The same, as the loopback vendor's answer."""
    said, results = (
        [m["content"] for m in request.body["messages"] if m["role"] == role]
        for role in ("user", "tool")
    )
    step = work(said[0], said[1:], results)
    return (
        completion(step)
        if isinstance(step, str)
        else completion(calls=[(f"x{n}", c.name, c.arguments) for n, c in enumerate(step)])
    )
