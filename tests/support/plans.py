"""Scripts for the three roles of a plan."""

import json


def step(id, tool=None, mode="single-tool", **arguments):
    calls = [{"tool": name, "arguments": arguments} for name in (tool or "").split()]
    return {"id": id, "mode": mode, "description": f"step {id}", "tool_calls": calls}


def roles(*plans, missing=lambda prompt: []):
    def reply(request):
        prompt = request.messages.last.text
        match request.preamble.output.name:
            case "Steps":
                return json.dumps({"steps": plans[min(prompt.count("fell short"), len(plans) - 1)]})
            case "Reflection":
                return json.dumps(
                    {"is_complete": not missing(prompt), "missing_items": missing(prompt)}
                )
        return json.dumps({"summary": "Summed up.", "success": True, "payload": prompt})

    return reply
