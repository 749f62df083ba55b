import os
import re
import shlex
import shutil
import subprocess
import sysconfig
import textwrap
from pathlib import Path

import yaml

from tests.inspecting import read, stack, writer
from tests.sandbox import REPOSITORY, Sandbox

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


def test_a_warm_check_loads_no_parser(sandbox):
    sandbox.write(UNDECLARED).tfgate("check", code=1)
    imports = sandbox.tfgate("check", code=1, env={"PYTHONPROFILEIMPORTTIME": "1"}).err
    assert "tfgate.audit" in imports and not re.search(r"hcl2|hcl\.(parser|evaluator)", imports)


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


def published(folder):
    """A git repository that holds what an install needs of this one."""
    shutil.copytree(REPOSITORY / "tfgate", folder / "tfgate", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".pre-commit-hooks.yaml"):
        shutil.copy(REPOSITORY / name, folder)
    return Sandbox(folder).commit()


def offline_pip(folder):
    """Settings under which pip finds every library that the tests have, but tfgate, and asks no index."""
    folder.mkdir()
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if "tfgate" not in entry.name and not entry.name.startswith("pip"):
            (folder / entry.name).symlink_to(entry)
    # pip reads "0" here as: do not isolate the build.
    pip = {"PIP_NO_INDEX": "1", "PIP_NO_BUILD_ISOLATION": "0", "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
    seeds = {"VIRTUALENV_NO_PERIODIC_UPDATE": "1", "VIRTUALENV_OVERRIDE_APP_DATA": f"{folder}-seeds"}
    return {"PYTHONPATH": str(folder), **pip, **seeds}


def test_the_hook_blocks_commits_to_a_project_in_a_subfolder(sandbox, tmp_path):
    hooks = yaml.safe_load((REPOSITORY / ".pre-commit-hooks.yaml").read_text())
    assert {shlex.split(hook["entry"])[0] for hook in hooks} == {"tfgate"}
    source = published(tmp_path / "source")
    revision = source.git("rev-parse", "HEAD").strip()
    config = {"repos": [{"repo": source.root.as_uri(), "rev": revision, "hooks": [{"id": "tfgate-check"}]}]}
    files = CODE | {"tfgate.hcl": stack("a") + stack("b")}
    sandbox.write({f"infra/{name}": text for name, text in files.items()})
    sandbox.write({".pre-commit-config.yaml": yaml.safe_dump(config)}).commit()
    sandbox.env |= {"PRE_COMMIT_HOME": str(tmp_path / "pre-commit"), **offline_pip(tmp_path / "libraries")}
    sandbox.run("pre-commit", "install")

    def refusal():
        sandbox.git("add", "--all")
        command, env = ["git", "commit", "--message", "change"], os.environ | sandbox.env
        done = subprocess.run(command, cwd=sandbox.root, env=env, capture_output=True, text=True)
        return done.stderr if done.returncode else ""

    sandbox.write({"infra/b/read.tf": read("a") + USE})
    assert "infra/b/read.tf:1: error [undeclared-read]" in refusal()
    (installed,) = (tmp_path / "pre-commit").glob("repo*/py_env*/bin/tfgate")
    sandbox.run(installed, *shlex.split(hooks[1]["entry"])[1:])
    assert refusal() == "" and sandbox.git("status", "--porcelain") == ""
    (sandbox.root / "infra/a/outputs.tf").unlink()
    assert "[missing-output]" in refusal()


def test_a_utf16_manifest_is_refused_and_left_as_it_is(sandbox):
    saved = UNDECLARED["tfgate.hcl"].encode("utf-16")
    sandbox.write(UNDECLARED | {"tfgate.hcl": saved})
    assert "UTF-16" in sandbox.tfgate("check", "--fix", code=1).out
    assert "already exists" in sandbox.tfgate("init", code=1).err
    assert (sandbox.root / "tfgate.hcl").read_bytes() == saved
