import re
from pathlib import Path

import steadrun
from steadrun.providers.vendors import VARIABLES
from steadrun.settings import PREFIX, Settings
from support.shell import python

ROOT = Path(__file__).parents[1]


def test_the_four_folders_at_the_root_are_linked_into_the_package():
    folders = {path.parent for path in ROOT.glob("*/__init__.py")}
    linked = {path.resolve() for path in (ROOT / "src/steadrun").iterdir() if path.is_symlink()}
    assert linked == {folder.resolve() for folder in folders}
    assert {folder.name for folder in folders} == {"actors", "events", "projections", "providers"}


def test_importing_the_whole_api_starts_nothing_and_loads_no_ray_or_sdk(tmp_path):
    script = (
        "from steadrun import *; import steadrun.testing, sys, threading;"
        "print(sorted({'ray', 'openai', 'anthropic', 'google.genai'} & set(sys.modules)),"
        " threading.active_count())"
    )
    assert python("-c", script).out == "[] 1\n"
    assert not list(tmp_path.iterdir())


def test_every_exported_name_resolves():
    assert [getattr(steadrun, name).__name__ for name in steadrun.__all__] == steadrun.__all__


def test_the_example_env_file_lists_every_setting():
    listed = set(re.findall(r"^#? ?([A-Z_]+)=", (ROOT / ".env.example").read_text(), re.MULTILINE))
    assert listed == {PREFIX + name.upper() for name in Settings.model_fields} | VARIABLES


def test_pins_name_no_download_address():
    assert "://" not in (ROOT / "constraints.txt").read_text()
