"""Parsing users' YAML, with a clear word on each mistake."""

from pathlib import Path
from typing import Any

import yaml

from steadrun.errors import SetupError, explain
from steadrun.inputs import MAX_LEVELS, require_within

MAX_VALUES = 50_000


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(
                    problem=f"the key {key.value!r} is given twice", problem_mark=key.start_mark
                )
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def parse_yaml(text: str | bytes, path: Path) -> Any:
    try:
        if (root := (loader := _Loader(text)).get_single_node()) is None:
            return None
        _refuse_if_vast(root, path)
        return loader.construct_document(root)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise SetupError(f"{path}{line} is not valid YAML: {error.problem}") from None
    except RecursionError:
        raise _too_deep(path) from None
    except (yaml.YAMLError, ValueError) as error:
        raise SetupError(f"{path} is not valid YAML: {explain(error)}") from None


def _refuse_if_vast(root: yaml.Node, path: Path) -> None:
    """Aliases and merges let a small file stand for a huge one, or for an endless one."""
    unseen, values = [(root, 0)], 1
    while unseen:
        node, depth = unseen.pop()
        if depth > MAX_LEVELS:
            raise _too_deep(path)
        inside = _inside(node)
        require_within(MAX_VALUES, values := values + len(inside), path, "values")
        unseen += [(item, depth + 1) for item in inside]


def _inside(node: yaml.Node) -> list[yaml.Node]:
    if isinstance(node, yaml.MappingNode):
        keys = [key for key, _ in node.value if isinstance(key, yaml.CollectionNode)]
        return [*keys, *(value for _, value in node.value)]
    return list(node.value) if isinstance(node, yaml.SequenceNode) else []


def _too_deep(path: Path) -> SetupError:
    return SetupError(f"{path} nests past the limit of {MAX_LEVELS} levels")
