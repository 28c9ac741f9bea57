"""Running the command line: in this process without Ray, or for real."""

import json
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

STEADRUN = [str(Path(sys.executable).with_name("steadrun"))]


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def lines(self):
        return [json.loads(line) for line in self.out.splitlines()]

    def assert_refused(self, *words):
        assert (self.code, self.out) == (2, ""), self
        (line,) = self.err.splitlines()
        assert line.startswith("error: ")
        for word in words:
            assert word in line


def spawn(*arguments, program=STEADRUN, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([*program, *map(str, arguments)], **pipes, **options)


def finish(process):
    try:
        out, err = process.communicate(timeout=90)
    finally:
        process.kill()
    return Outcome(process.returncode, out, err)


def steadrun(*arguments, **options):
    return finish(spawn(*arguments, **options))


def python(*arguments, **options):
    return finish(spawn(*arguments, program=[sys.executable], **options))


def write(name, text):
    path = Path(name).absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text), encoding="utf-8")
    return path
