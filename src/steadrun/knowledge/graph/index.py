"""The index of a project. Each use parses again only the files that have changed."""

import os
import posixpath
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from steadrun.knowledge.graph.syntax import CallSite, FileFacts, Symbol, facts_of, language_of
from steadrun.tools.code.source import MAX_FILE_BYTES
from steadrun.tools.code.walking import walk
from steadrun.tools.project import Project

MOST_REEXPORTS = 5
MAY_NAME_CODE = (
    *(".vue", ".svelte", ".astro", ".mdx", ".html", ".jinja", ".j2", ".tmpl", ".ipynb", ".pyx"),
    *(".toml", ".cfg", ".ini", ".yml", ".yaml"),
)

_lock = threading.Lock()
_parsed: dict[Path, dict[str, tuple[tuple[int, int, int], FileFacts]]] = {}


def index_of(project: Project) -> "Index":
    with _lock:
        before, now = _parsed.get(project.root, {}), {}
        paths = list(walk(project, project.root))
        for path in filter(language_of, paths):
            try:
                found = os.stat(project.root / path)
                stamp = found.st_mtime_ns, found.st_ctime_ns, found.st_size
                if path in before and before[path][0] == stamp:
                    now[path] = before[path]
                elif found.st_size <= MAX_FILE_BYTES:
                    now[path] = stamp, facts_of(path, (project.root / path).read_bytes())
            except OSError:
                continue
        _parsed[project.root] = now
    others = (p for p in paths if p not in now and (language_of(p) or p.endswith(MAY_NAME_CODE)))
    files = {path: facts for path, (_, facts) in now.items()}
    return Index(files, {path: project.root / path for path in others})


def _scope_of(path: str) -> str:
    """The files of a Go package share their names."""
    return posixpath.dirname(path) if path.endswith(".go") else path


@dataclass(frozen=True)
class Index:
    files: dict[str, FileFacts]
    unread: dict[str, Path]
    """Files that may use its names, and that are too large or have no grammar here."""

    @cached_property
    def by_name(self) -> dict[str, list[Symbol]]:
        found = defaultdict(list)
        for symbol in self.symbols():
            found[symbol.name].append(symbol)
        return dict(found)

    def symbols(self) -> Iterator[Symbol]:
        return (symbol for facts in self.files.values() for symbol in facts.symbols)

    def find(self, entity: str) -> list[Symbol]:
        """Take `name`, `Owner.name`, or either after `path:`."""
        path, _, name = entity.strip().removesuffix("()").replace("::", ".").rpartition(":")
        return [
            symbol
            for symbol in self.by_name.get(name.rpartition(".")[2], ())
            if f".{symbol.qualified}".endswith(f".{name}")
            and f"/{symbol.path}".endswith(f"/{path}" if path else "")
        ]

    def members(self, owner: Symbol) -> list[Symbol]:
        return self._by_owner.get((_scope_of(owner.path), owner.qualified), [])

    @cached_property
    def _by_owner(self) -> dict[tuple[str, str], list[Symbol]]:
        found = defaultdict(list)
        for symbol in self.symbols():
            found[_scope_of(symbol.path), symbol.owner].append(symbol)
        return dict(found)

    @cached_property
    def _by_place(self) -> dict[tuple[str, str], Symbol]:
        # After `f = wrap(f)`, the name still means the function.
        ordered = sorted(self.symbols(), key=lambda symbol: symbol.kind != "variable")
        return {(_scope_of(symbol.path), symbol.qualified): symbol for symbol in ordered}

    def bases(self, symbol: Symbol) -> Iterator[tuple[str, Symbol | None]]:
        """Yield each base as it is written, with its declaration if that is certain."""
        for written in symbol.bases:
            on, _, name = written.rpartition(".")
            found = self._meant(symbol.path, name, on or None, symbol.owner)
            yield written, None if found is symbol else found

    def ancestors(self, symbol: Symbol) -> list[Symbol]:
        found = [symbol]
        for one in found:
            found += (base for _, base in self.bases(one) if base and base not in found)
        return found[1:]

    def target(self, call: CallSite) -> Symbol | None:
        """Return what a call certainly reaches. None means that only its name is known."""
        caller, imports = call.caller, self.files[call.path].imports
        if call.verb == "imports":
            sources = (module for module, name in imports.values() if name == call.name)
            return next(
                filter(None, (self._exported(call.path, m, call.name, 0) for m in sources)), None
            )
        inherited = call.on in ("super", "super()")
        if caller and (
            inherited
            or call.on in ("self", "cls", "this", "Self")
            or (call.on and call.on == caller.receiver)
        ):
            owner = self._class_round(caller)
            line = [*([] if inherited else [owner]), *self.ancestors(owner)] if owner else []
            return self._member(line, call.name)
        return self._meant(call.path, call.name, call.on, caller.qualified if caller else "")

    def _class_round(self, symbol: Symbol) -> Symbol | None:
        qualified = symbol.owner
        while qualified:
            found = self._declared(symbol.path, qualified)
            if found and found.kind in ("class", "protocol"):
                return found
            qualified = qualified.rpartition(".")[0]
        return None

    def _member(self, owners: Iterable[Symbol], name: str) -> Symbol | None:
        return next(
            filter(None, (self._declared(o.path, f"{o.qualified}.{name}") for o in owners)), None
        )

    def _meant(
        self, path: str, name: str, on: str | None, scope: str, hops: int = 0
    ) -> Symbol | None:
        imports = self.files[path].imports
        if on is not None:
            if owner := self._meant(path, on, None, scope, hops):
                return self._member([owner, *self.ancestors(owner)] if not hops else [owner], name)
            if on not in imports:
                return None
            module, inner = imports[on]
            dotted = (
                module if inner is None else f"{module}{'' if module.endswith('.') else '.'}{inner}"
            )
            return self._exported(path, dotted, name, hops)
        while True:
            found = self._declared(path, f"{scope}.{name}" if scope else name)
            if found and found.kind != "method":
                return found
            if not scope:
                break
            scope = scope.rpartition(".")[0]
        module, inner = imports.get(name, ("", None))
        return self._exported(path, module, inner, hops) if inner else None

    def _exported(self, importer: str, module: str, name: str, hops: int) -> Symbol | None:
        home = self._file_of(importer, module) if hops < MOST_REEXPORTS else None
        return self._meant(home, name, None, "", hops + 1) if home else None

    def _declared(self, path: str, qualified: str) -> Symbol | None:
        return self._by_place.get((_scope_of(path), qualified))

    @cached_property
    def _modules(self) -> dict[str, list[str]]:
        """Each file under every ending of its path, since a project's import root is not known."""
        found = defaultdict(list)
        for path in self.files:
            parts = (
                posixpath.splitext(path)[0]
                .removesuffix("/__init__")
                .removesuffix("/index")
                .split("/")
            )
            for start in range(len(parts)):
                found[("/" if start == 0 else "") + "/".join(parts[start:])].append(path)
        return dict(found)

    def _file_of(self, importer: str, module: str) -> str | None:
        folder = posixpath.dirname(importer)
        if self.files[importer].language == "python":
            name = module.lstrip(".")
            relative = "../" * (len(module) - len(name) - 1) + name.replace(".", "/")
            if name == module:
                found = self._modules.get(f"/{relative}") or self._modules.get(relative, [])
                # A file inside a package is not what a bare `import json` means.
                found = [p for p in found if self._is_import_root(p, relative.count("/"))]
                return found[0] if len(found) == 1 else None
        elif module.startswith("."):
            relative = module.removesuffix(".js").removesuffix(".ts").removesuffix("/index")
        else:
            return None
        return next(
            iter(self._modules.get("/" + posixpath.normpath(posixpath.join(folder, relative)), [])),
            None,
        )

    def _is_import_root(self, path: str, depth: int) -> bool:
        parts = path.removesuffix("/__init__.py").split("/")[: -depth - 1]
        return not parts or "/".join([*parts, "__init__.py"]) not in self.files
