"""`steadrun doctor`."""

import platform
import time
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version
from tempfile import TemporaryDirectory
from typing import Literal

from steadrun.cli.options import Json, runtime_for
from steadrun.cli.output import EXIT_MISUSE, write, write_json
from steadrun.errors import SteadrunError
from steadrun.providers.endpoints import CHOICES, FAKE, chosen_model, endpoint_of
from steadrun.runtime.agent import Agent
from steadrun.runtime.reading import store_exists
from steadrun.runtime.runtime import Runtime
from steadrun.settings import load_settings


class Advice(Exception):
    """Not wrong, but worth knowing."""


@dataclass(frozen=True)
class Finding:
    check: str
    status: Literal["ok", "note", "failed"]
    detail: str


def doctor(as_json: Json = False) -> int:
    """Check the set-up: settings, store, model and Ray. Calls no model."""
    load_settings()
    checks = {"versions": _versions, "store": _store, "model": _model, "ray": _ray}
    findings = []
    for name, check in checks.items():
        findings.append(finding := _find(name, check))
        if not as_json:
            write(f"{finding.status:<7}{finding.check:<10}{finding.detail}")
    healthy = all(finding.status != "failed" for finding in findings)
    if as_json:
        write_json({"ok": healthy, "checks": findings})
    return 0 if healthy else EXIT_MISUSE


def _find(name: str, check: Callable[[], str]) -> Finding:
    try:
        return Finding(name, "ok", check())
    except Advice as advice:
        return Finding(name, "note", str(advice))
    except SteadrunError as error:
        return Finding(name, "failed", str(error))


def _versions() -> str:
    packages = (f"{name} {version(name)}" for name in ("steadrun", "ray"))
    return f"{', '.join(packages)}, Python {platform.python_version()}"


def _store() -> str:
    with runtime_for() as runtime:
        location = runtime._settings.store_location
        if not store_exists(runtime._settings):
            raise Advice(f"the first run will create {location}")
        runtime._control.store.require_sound()
        runtime._control.store.require_writable()
    return f"{location} is sound and writable"


def _model() -> str:
    settings = load_settings()
    if settings.model is None:
        raise Advice(f"agents must name their own, as STEADRUN_MODEL is not set. Use {CHOICES}")
    model = chosen_model(settings.model)
    if model == FAKE:
        raise Advice("STEADRUN_MODEL is the scripted model")
    endpoint_of(model, settings)
    return f"{model} has a key and an address"


def _ray() -> str:
    began = time.monotonic()
    with TemporaryDirectory() as folder, Runtime(store=f"{folder}/store.sqlite") as runtime:
        result = runtime.run(Agent(model=FAKE), "Are you there?")
    if result.status != "success":
        raise SteadrunError(f"a trial run ended as {result.status}: {result.output}")
    return f"started, ran a scripted agent and stopped in {time.monotonic() - began:.1f} s"
