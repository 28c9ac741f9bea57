import re
from pathlib import Path
from pkgutil import resolve_name

from steadrun.settings import Settings

PAGE = Path(__file__).parents[1] / "docs" / "limits.md"

CONSTANTS = {
    "A prompt": "runtime.starting:MAX_PROMPT_CHARACTERS",
    "An id, or the name": "runtime.starting:MAX_NAME_CHARACTERS",
    "Attachments": "runtime.starting:MAX_ATTACHMENTS events.files:MAX_MEGABYTES",
    "Variables": "profiles.variables:MAX_BYTES",
    "Tags": "runtime.starting:MAX_TAGS runtime.starting:MAX_NAME_CHARACTERS",
    "Depth of a tree": "events.tree:MAX_DEPTH",
    "Children": "events.tree:MAX_CHILDREN",
    "Stages": "profiles.strategies:MAX_STAGES",
    "Queued messages": "runtime.opening:MAX_QUEUED",
    "Messages added": "runtime.sessions:MAX_ADDED",
    "Scores": "kernel.signals:MAX_SCORES",
    "Trials": "evals.cases:MAX_CASES",
    "A model's reply": "providers.adapters.reading:MAX_REPLY_BYTES",
    "A profile": "inputs:MAX_DOCUMENT_BYTES",
    "A YAML file": "yaml_input:MAX_VALUES inputs:MAX_LEVELS",
    "A Python file": "profiles.modules:MAX_SOURCE_BYTES",
    "A batch or an import": "inputs:MAX_BULK_BYTES inputs:MAX_PIPED_BYTES",
    "Prompts in a batch": "runtime.batch:MAX_ITEMS",
    "A line of a batch": "inputs:MAX_LINE_CHARACTERS",
    "A call's arguments": "projections.calls:MAX_ARGUMENT_BYTES",
    "A tool's result": "tools.results:MAX_RESULT_CHARACTERS",
    "Files in a result": "tools.results:MAX_FILES events.files:MAX_MEGABYTES",
    "Items that a tool yields": "tools.execution:MAX_YIELDED",
    "Steps of a plan": "kernel.strategies.plan_format:MAX_STEPS",
    "A file that built-in": "tools.code.source:MAX_FILE_BYTES",
    "A path": "tools.project:MAX_PATH_CHARACTERS",
    "A terminal command": "tools.terminal.policy:MAX_COMMAND_CHARACTERS "
    "tools.terminal.arguments:MAX_GLOB_MATCHES",
    "A command's timeout": "tools.terminal.actions:MAX_SECONDS",
    "A URL": "tools.web.hosts:MAX_URL_CHARACTERS",
    "A fetch": "tools.web.client:MAX_BODY_BYTES tools.web.client:MAX_REDIRECTS "
    "tools.web.client:SECONDS",
    "A memory entry": "projections.memory.entries:MAX_CONTENT",
    "A citation": "knowledge.citing:MAX_CITED_LINES",
    "A command's output": "tools.terminal.process:KEPT_BYTES",
    "A tool's exception": "tools.results:MAX_ERROR_CHARACTERS",
    "A text file's": "tools.results:SHOWN_FILE_CHARACTERS",
    "A listing": "tools.code.actions:MAX_ENTRIES",
    "A memory query": "projections.memory.persistent:MAX_QUERY_CHARACTERS",
    "Steps of a workflow": "events.workflows:MAX_STEPS events.workflows:MAX_OPEN_STEPS",
    "A workflow's result": "events.workflows:MAX_RESULT_BYTES",
    "A signal's payload": "events.workflows:MAX_PAYLOAD_BYTES",
    "Unread signals": "events.workflows:MAX_UNREAD_SIGNALS",
    "A schedule's name": "runtime.schedules:MAX_NAME_CHARACTERS",
    "A definition": "authored.definitions:MAX_DEFINITION_CHARACTERS "
    "authored.definitions:MAX_EXAMPLES authored.definitions:MAX_DESCRIPTION_CHARACTERS",
    "An authored tool's result": "authored.running:MAX_RESULT_CHARACTERS",
    "Nesting": "inputs:MAX_LEVELS",
    "Subtasks": "authored.steps:MAX_SUBTASKS",
    "Tools within tools": "authored.steps:MAX_NESTING",
    "One pass": "tool_seconds tool_memory_mb",
    "A sleep": "authored.sandbox:MAX_SLEEP_SECONDS",
    "An OpenAPI document": "authored.contracts:MAX_YAML_CHARACTERS",
    "A person's answer": "kernel.questions:MAX_ANSWER_CHARACTERS",
    "Nodes": "flows.document:MAX_NODES flows.document:MAX_ID_CHARACTERS",
    "Text along an edge": "kernel.strategies.flow_values:MAX_PACKET_CHARACTERS",
    "Items of a for-each": "kernel.strategies.flow_values:MAX_ITEMS",
    "A buffer's wait": "flows.config:MAX_WAIT_SECONDS",
    "A request to design": "flows.brief:MAX_REQUEST_CHARACTERS flows.tasks:MAX_TASKS",
    "A request's body": "server.gate:MAX_BODY_BYTES",
    "Sending on after": "server.gate:LINGER_SECONDS",
    "Runs in progress": "max_queue",
    "A page of results": "server.routes:MAX_PAGE",
    "`?wait=`": "server.routes:MAX_WAIT_SECONDS",
}
"""By the start of each row, in the page's order. A bare name is a setting."""


def value_of(name):
    return resolve_name(f"steadrun.{name}") if ":" in name else getattr(Settings(), name)


def test_every_figure_on_the_page_is_the_codes():
    rows = re.findall(r"^\| (?!What \|)(.+) \| (.+) \|$", PAGE.read_text(), re.MULTILINE)
    for (what, text), (start, names) in zip(rows, CONSTANTS.items(), strict=True):
        figures = [int(found.replace(",", "")) for found in re.findall(r"\d[\d,]*", text)]
        assert (what[: len(start)], figures) == (start, list(map(value_of, names.split())))
