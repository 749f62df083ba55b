"""What a person sees of a run: the prompt and the report."""

import json
import os
from xml.etree import ElementTree

from tests.platforms import apply_blocks, block, sh


def test_reports_keep_names_as_text(sandbox):
    key = '<a href="x">&\n::error::[red]'
    result = apply_blocks(
        sandbox,
        block("check", "c", f"for_each = [{json.dumps(key)}]", sh("printf 'oh\\033[2J no\\0'; false")),
        code=1,
    )
    [stage] = result.json["stages"]
    assert stage["id"] == f"check.c[{json.dumps(key)}]" and stage["error"] == "oh no"
    assert all(line.startswith("[check.c[") for line in result.err.splitlines())
    case = ElementTree.fromstring(sandbox.tfgate("status", "--format", "junit").out).find(".//testcase")
    assert case.get("name") == stage["id"] and case.find("failure") is not None
    assert "oh no" in sandbox.tfgate("logs", stage["id"], code=0).out


def test_a_reader_that_has_gone_changes_neither_the_run_nor_its_exit_code(sandbox):
    reading, writing = os.pipe()
    os.close(reading)
    sandbox.write({"tfgate.hcl": block("deploy", "d", sh("touch ran"))})
    for flags, code in (((), 3), (("--auto-approve",), 0)):
        assert sandbox.start("apply", *flags, stdout=writing, stderr=writing).wait() == code
    os.close(writing)
    assert (sandbox.root / "ran").exists()
