import re
import shlex
import subprocess
import textwrap

import yaml

from tests.inspecting import read, stack, writer
from tests.sandbox import REPOSITORY

USE = "locals { id = data.terraform_remote_state.up.outputs.id }\n"
CODE = {"a/main.tf": writer("a"), "a/outputs.tf": 'output "id" { value = 1 }', "b/main.tf": writer("b")}
UNDECLARED = CODE | {"b/read.tf": read("a") + USE, "tfgate.hcl": stack("a") + stack("b")}


def codes(result):
    return [finding["code"] for finding in result.json["findings"]]


def test_check_fails_until_fix_has_added_the_edge(sandbox):
    sandbox.write(UNDECLARED).commit()
    assert "b/read.tf:1: error [undeclared-read]" in sandbox.tfgate("check", code=1, env={"PATH": ""}).out
    assert sandbox.git("status", "--porcelain") == ""
    assert "Added stack.a" in sandbox.tfgate("check", "--fix", code=0).err
    assert sandbox.git("diff", "--numstat") == "1\t0\ttfgate.hcl\n"


def test_a_broken_manifest_is_reported_in_the_chosen_format(sandbox):
    sandbox.write(CODE | {"tfgate.hcl": stack("a", "needs = [stack.c]")})
    (finding,) = sandbox.json("check", code=1).json["findings"]
    assert (finding["code"], finding["line"], finding["excerpt"]) == ("unknown-stage", 3, "needs = [stack.c]")


def test_base_fails_only_on_what_is_new(sandbox):
    sandbox.write(UNDECLARED).commit()
    (sandbox.root / "b/read.tf").unlink()
    sandbox.write({"b/moved.tf": "# moved\n\n" + read("a") + USE})
    result = sandbox.json("check", "--base", "main", code=0)
    assert codes(result) == [] and len(result.json["unchanged"]) == 1
    sandbox.write({"b/more.tf": read("a", "again")})
    assert codes(sandbox.json("check", "--base", "main", code=1)) == ["undeclared-read"]


def test_init_keeps_a_cycle_and_its_edit_ends_it(sandbox):
    sandbox.write(CODE | {"b/read.tf": read("a") + USE, "a/read.tf": read("b")})
    out = sandbox.tfgate("init", code=1).out
    assert "already exists" in sandbox.tfgate("init", code=1).err
    edge = re.search(r"remove (\S+) from", out)[1]
    waiver = textwrap.dedent(re.search(r"  allow .*?  }\n", out, re.DOTALL)[0])
    sandbox.write({"tfgate.hcl": sandbox.read("tfgate.hcl").replace(f"[{edge}]", "[]") + waiver})
    assert codes(sandbox.json("check", code=0)) == []


def test_init_writes_nothing_when_there_is_no_stack(sandbox):
    assert "No root module" in sandbox.tfgate("init", code=1).err
    assert not (sandbox.root / "tfgate.hcl").exists()


def test_the_hook_blocks_commits_to_a_project_in_a_subfolder(sandbox, tmp_path):
    hooks = yaml.safe_load((REPOSITORY / ".pre-commit-hooks.yaml").read_text())
    assert {shlex.split(hook["entry"])[0] for hook in hooks} == {"tfgate"}
    # The published hook, on the tfgate under test: installing it would need a package index.
    config = {"repos": [{"repo": "local", "hooks": [hooks[0] | {"language": "system"}]}]}
    files = CODE | {"tfgate.hcl": stack("a") + stack("b")}
    sandbox.write({f"infra/{name}": text for name, text in files.items()})
    sandbox.write({".pre-commit-config.yaml": yaml.safe_dump(config)}).commit()
    sandbox.env["PRE_COMMIT_HOME"] = str(tmp_path / "pre-commit")
    sandbox.run("pre-commit", "install")

    def refusal():
        sandbox.git("add", "--all")
        command = [
            "env",
            f"PRE_COMMIT_HOME={tmp_path / 'pre-commit'}",
            "git",
            "commit",
            "--message",
            "change",
        ]
        done = subprocess.run(command, cwd=sandbox.root, capture_output=True, text=True)
        return done.stderr if done.returncode else ""

    sandbox.write({"infra/b/read.tf": read("a") + USE})
    assert "infra/b/read.tf:1: error [undeclared-read]" in refusal()
    sandbox.run(*shlex.split(hooks[1]["entry"]))
    assert refusal() == ""
    (sandbox.root / "infra/a/outputs.tf").unlink()
    assert "[missing-output]" in refusal()
