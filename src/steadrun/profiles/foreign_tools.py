"""The names that other hosts' skills give their tools, and ours that do the same work."""

import re

_READ, _SEARCH, _LIST = ("code_read", "code_outline"), ("code_search",), ("code_structure",)
_OURS = {
    **dict.fromkeys(("read", "read_file", "read_many_files", "view"), _READ),
    **dict.fromkeys(("grep", "search_file_content", "grep_search"), _SEARCH),
    **dict.fromkeys(("ls", "list_directory", "list_dir"), _LIST),
    "glob": (*_LIST, *_SEARCH),
    **dict.fromkeys(("write", "write_file"), ("code_write",)),
    **dict.fromkeys(("edit", "multiedit", "edit_file", "apply_patch"), ("code_edit",)),
    **dict.fromkeys(("bash", "shell", "run_shell_command"), ("terminal_exec",)),
    **dict.fromkeys(("webfetch", "web_fetch"), ("http_fetch",)),
    "todowrite": ("meta_plan",),
    "askuserquestion": ("user_ask",),
}


def entries_in(text: str) -> list[str]:
    """Split at commas and spaces, but not inside `Bash(git add:*)`."""
    return re.findall(r"[^\s,(]+(?:\([^)]*\)?)?", text)


def patterns_for(entry: str) -> tuple[str, ...]:
    """Its own name too, since an agent may have a tool that is so named."""
    name = entry.partition("(")[0].strip()
    if found := re.fullmatch(r"mcp__(.+?)(?:__(.+))?", name):
        server, tool = found[1], found[2] or "*"
        return (name, f"{server}_{tool}") if tool == "*" else (name, f"{server}_{tool}", tool)
    return (name, *_OURS.get(name.lower(), ()))
