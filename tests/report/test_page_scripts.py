"""The page's scripts are formatted and linted, as the Python is."""

import shutil
import subprocess
from pathlib import Path

from tests.sandbox import REPOSITORY, need
from tfgate.report.page import page_script

BIOME = REPOSITORY / ".tools/node/node_modules/.bin/biome"
SCRIPTS = sorted(REPOSITORY.glob("tfgate/report/templates/*.js"))


def biome(*arguments):
    need(shutil.which("node") and BIOME.exists(), "Node with Biome")
    settings = Path(__file__).with_name("biome.json")
    command = [BIOME, *arguments, "--config-path", settings]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_scripts_are_formatted():
    biome("format", *SCRIPTS)
    assert [
        line for file in SCRIPTS for line in file.read_text("utf-8").splitlines() if len(line) > 110
    ] == []


def test_the_scripts_pass_the_linter_as_the_one_script_that_they_become(tmp_path):
    assert [file.name for file in SCRIPTS if file.read_text("utf-8") not in page_script()] == []
    (script := tmp_path / "page.js").write_text(page_script(), "utf-8")
    biome("lint", "--error-on-warnings", script)
