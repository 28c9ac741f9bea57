"""The npm packages in tests/conformance, which `make test-slow` installs."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[1] / "conformance"


def require_node(version):
    asked = ["node", "-p", "parseInt(process.versions.node)"]
    is_there = shutil.which("node") and int(subprocess.check_output(asked)) >= version
    if not (is_there and (FOLDER / "node_modules").exists()):
        give_up = pytest.fail if os.environ.get("TESTS_NEED_NODE") else pytest.skip
        give_up(f"needs Node.js {version}, and `npm install` in {FOLDER}")
