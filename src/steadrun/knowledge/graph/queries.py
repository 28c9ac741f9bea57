"""Questions about a project's structure. Every answer carries its file and line."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Literal

from tree_sitter import Node

from steadrun.knowledge.graph.index import Index
from steadrun.knowledge.graph.syntax import CallSite, Symbol, language_of, tree_of
from steadrun.knowledge.graph.uses import uses_in, whole_word

QueryType = Literal[
    "class",
    "protocol",
    "hierarchy",
    "callers",
    "callees",
    "overrides",
    "extensions",
    "impact",
    "search",
]
BY_NAME = " (by name only)"
IMPACT_DEPTH = 3
DOUBTS, SEARCHED_BYTES = 5, 20_000_000
OF_USES = ("callers", "impact")
_CLASSES = ("class", "protocol")


class SyntaxGraph:
    def __init__(self, index: Index) -> None:
        self._index = index
        self._calls: dict[str, list[tuple[CallSite, Symbol | None]]] = {}
        self._quoted: dict[str, list[str]] = {}
        self._trees: dict[str, Node] = {}

    def overview(self) -> list[str]:
        files = self._index.files
        languages = Counter(facts.language for facts in files.values())
        kinds = Counter(symbol.kind for symbol in self._index.symbols())
        folders = Counter(path.rpartition("/")[0] or "." for path in files)
        broken = [path for path, facts in files.items() if facts.broken]
        return [
            f"Files: {_counts(languages) or 'none that the graph can read'}",
            f"Declarations: {_counts(kinds) or 'none'}",
            f"Largest folders: {_counts(folders) or 'none'}",
            *([f"Only partly read, for syntax errors: {', '.join(broken[:20])}"] if broken else []),
        ]

    def query(self, type: QueryType, entity: str | None) -> list[str]:
        index = self._index
        if type == "search" or not entity:
            wanted, kinds = (
                (entity or "").casefold(),
                {"class": ("class",), "protocol": ("protocol",)},
            )
            found = [
                s
                for s in index.symbols()
                if wanted in s.qualified.casefold() and s.kind in kinds.get(type, (s.kind,))
            ]
            return [_shown(s) for s in sorted(found, key=lambda s: s.name.casefold() != wanted)]
        answer = getattr(self, f"_{type}")
        lines = [line for symbol in index.find(entity) for line in answer(symbol)]
        if type in OF_USES and not index.find(entity):  # Such as a field, or a library's function.
            lines = [_site(call) + BY_NAME for call, _ in self._calls_of(_name_in(entity))]
        return sorted(
            dict.fromkeys(lines), key=lambda line: type == "callers" and line.endswith(BY_NAME)
        )

    def doubts(self, entity: str) -> list[str]:
        """Say where the name may be used in a way that the graph cannot follow."""
        name, files = _name_in(entity), self._index.files
        self._calls_of(name)
        word = whole_word(name)
        partly = [path for path, it in files.items() if it.broken and word.search(it.source)]
        for path, real in self._index.unread.items():
            with suppress(OSError), real.open("rb") as file:
                partly += [path] if word.search(file.read(SEARCHED_BYTES)) else []
        places = {"in a string at": self._quoted[name], "in what it cannot parse:": partly}
        return [
            f"Some uses may be missing. The name is also {where} {', '.join(found[:DOUBTS])}"
            + f" and {len(found) - DOUBTS} more" * (len(found) > DOUBTS)
            for where, found in places.items()
            if found
        ]

    def callers_of(self, symbol: Symbol) -> Iterator[tuple[CallSite, bool]]:
        """Yield each use that may reach the symbol, and whether it certainly does."""
        for call, target in self._calls_of(symbol.name):
            if target and (target.path, target.qualified) == (symbol.path, symbol.qualified):
                yield call, True
            elif target is None and _family(call.path) == _family(symbol.path):
                # Outside its class's body, a bare name is no method. A Rust macro hides the dot.
                is_bare = call.on is None and not (call.caller and call.caller.kind in _CLASSES)
                if not (is_bare and symbol.kind == "method" and _family(call.path) != "rust"):
                    yield call, False

    def _calls_of(self, name: str) -> list[tuple[CallSite, Symbol | None]]:
        """Return the uses of that name or its aliases, each with its target if that is certain."""
        if name not in self._calls:
            self._calls[name], self._quoted[name] = [], []
            for path, facts in self._index.files.items():
                if not name or name.encode() not in facts.source:
                    continue
                if path not in self._trees:
                    self._trees[path] = tree_of(path, facts)
                aliases = (local for local, (_, was) in facts.imports.items() if was == name)
                for written in dict.fromkeys([name, *aliases]):
                    uses = uses_in(path, facts, self._trees[path], written)
                    own = (it for it in uses.sites if written == name or it.verb != "imports")
                    self._calls[name] += ((site, self._index.target(site)) for site in own)
                    self._quoted[name] += (f"{path}:{line}" for line in uses.quoted)
        return self._calls[name]

    def _class(self, symbol: Symbol) -> Iterator[str]:
        yield _shown(symbol)
        yield from (f"  {_shown(member)}" for member in self._index.members(symbol))

    def _protocol(self, symbol: Symbol) -> Iterator[str]:
        yield from self._class(symbol)
        yield from self._extensions(symbol)
        wanted = {member.name for member in self._index.members(symbol) if member.kind == "method"}
        owners = {(m.path, m.owner) for m in self._index.by_name.get(min(wanted, default=""), ())}
        for other in (s for _, owner in sorted(owners) for s in self._index.find(owner or "?")):
            if other != symbol and wanted <= {member.name for member in self._index.members(other)}:
                yield f"has its methods: {_shown(other)}{BY_NAME}"

    def _hierarchy(self, symbol: Symbol) -> Iterator[str]:
        yield _shown(symbol)
        yield from (f"ancestor: {_shown(base)}" for base in self._index.ancestors(symbol))
        yield from (f"descendant: {line}" for line in self._extensions(symbol))

    def _descendants(self, symbol: Symbol) -> dict[Symbol, bool]:
        found, classes = {symbol: True}, [s for s in self._index.symbols() if s.bases]
        for parent in (queue := [symbol]):
            for child in (s for s in classes if s not in found):
                for written, base in self._index.bases(child):
                    if base == parent or (
                        base is None and written.rpartition(".")[2] == parent.name
                    ):
                        found[child] = found[parent] and base is not None
                        queue.append(child)
                        break
        del found[symbol]
        return found

    def _extensions(self, symbol: Symbol) -> Iterator[str]:
        return (
            _shown(child) + BY_NAME * (not sure)
            for child, sure in self._descendants(symbol).items()
        )

    def _overrides(self, symbol: Symbol) -> Iterator[str]:
        index = self._index
        if symbol.kind != "method":
            yield from (
                line
                for member in index.members(symbol)
                if member.kind == "method"
                for line in self._overrides(member)
            )
            return
        for owner in (s for s in index.find(symbol.owner) if symbol in index.members(s)):
            relatives = [(base, "overrides", True) for base in index.ancestors(owner)]
            relatives += [
                (child, "is overridden by", sure)
                for child, sure in self._descendants(owner).items()
            ]
            for relative, verb, sure in relatives:
                for member in (m for m in index.members(relative) if m.name == symbol.name):
                    yield f"{symbol.qualified} {verb} {_shown(member)}{BY_NAME * (not sure)}"

    def _callers(self, symbol: Symbol) -> Iterator[str]:
        return (_site(call) + BY_NAME * (not sure) for call, sure in self.callers_of(symbol))

    def _callees(self, symbol: Symbol) -> Iterator[str]:
        for call in self._index.files[symbol.path].calls:
            if symbol.line <= call.line <= symbol.end:
                target = self._index.target(call)
                reached = (
                    _shown(target)
                    if target
                    else f"{call.on + '.' if call.on else ''}{call.name}{BY_NAME}"
                )
                yield f"{call.path}:{call.line} calls {reached}"

    def _impact(self, symbol: Symbol) -> Iterator[str]:
        """Only certain calls are followed further, or one common name would reach everything."""
        seen, edge = {symbol}, [symbol]
        for distance in range(1, IMPACT_DEPTH + 1):
            calls = [found for one in edge for found in self.callers_of(one)]
            yield from (
                f"{distance} away: {_site(call)}{BY_NAME * (not sure)}" for call, sure in calls
            )
            edge = list(
                dict.fromkeys(
                    c.caller for c, sure in calls if sure and c.caller and c.caller not in seen
                )
            )
            seen.update(edge)
        yield from (f"extends it: {line}" for line in self._extensions(symbol))


def _name_in(entity: str) -> str:
    return entity.strip().removesuffix("()").rpartition(":")[2].rpartition(".")[2]


def _family(path: str) -> str | None:
    return "javascript" if (language := language_of(path)) == "typescript" else language


def _shown(symbol: Symbol) -> str:
    bases = f"({', '.join(symbol.bases)})" if symbol.bases else ""
    return f"{symbol.path}:{symbol.line} {symbol.kind} {symbol.qualified}{bases}"


def _site(call: CallSite) -> str:
    caller = call.caller.qualified if call.caller else "(top level)"
    return f"{call.path}:{call.line} {caller} {call.verb} {call.name}"


def _counts(counter: Counter[str]) -> str:
    return ", ".join(f"{name} {times}" for name, times in counter.most_common(12))
