import re

import pytest
import yaml

from tests.ci.projects import STORE, call, deploy

PATH = ".github/workflows/tfgate.yml"
PIN, NEWER = "1" * 39 + "a", "2" * 39 + "b"


def generate(sandbox, github="", more=""):
    sandbox.write({"tfgate.hcl": f"{STORE}{deploy('x')}{more}ci {{\ngithub {{\n{github}\n}}\n}}\n"})
    return call(sandbox, "ci", "github", "--fan-out").err


def uses(sandbox):
    return set(re.findall(r"(?m)^ {6}- uses: (.*)", sandbox.read(PATH)))


def test_the_manifest_sets_a_version_or_a_mirror_and_can_take_that_back(sandbox):
    generate(sandbox)
    usual = uses(sandbox)
    mirror = '"hashicorp/setup-terraform" = "mirror/setup-terraform@v3"'
    generate(sandbox, f'actions = {{ "actions/checkout" = "{PIN}", {mirror} }}')
    assert uses(sandbox) == {
        f"actions/checkout@{PIN}",
        "mirror/setup-terraform@v3",
        "actions/upload-artifact@v7",
    }
    generate(sandbox)
    assert uses(sandbox) == usual


def test_pins_in_the_file_pass_the_check_and_reach_new_jobs(sandbox):
    # What comes before a step is not ASCII, and looks like a step.
    settings = 'setup = [{ uses = "acme/login@v1" }]\nenv = { A = "é𝄞\\nuses: acme/login@v1\\n" }'
    generate(sandbox, settings)
    for use in uses(sandbox):
        name, version = use.split("@")
        sandbox.edit(PATH, f"- uses: {use}\n", f"- uses: {name}@{PIN} # {version}.0.1\n")
    pinned = uses(sandbox)
    call(sandbox, "ci", "--check")
    generate(sandbox, settings, deploy("y"))
    assert uses(sandbox) == pinned and all(PIN in use for use in pinned)
    job = yaml.safe_load(sandbox.read(PATH))["jobs"]["deploy-y"]
    assert job["env"]["A"] == "é𝄞\nuses: acme/login@v1\n"


def test_an_update_of_a_step_stands_until_the_manifest_asks_for_another(sandbox):
    generate(sandbox, 'setup = [{ uses = "acme/login@v1" }]')
    sandbox.edit(PATH, "acme/login@v1", "acme/login@v2")
    call(sandbox, "ci", "--check")
    sandbox.edit("tfgate.hcl", "@v1", "@v3")
    call(sandbox, "ci", "--check", code=1)
    call(sandbox, "ci", "github")
    assert "acme/login@v3" in uses(sandbox) and "acme/login@v2" not in uses(sandbox)


def test_two_versions_of_one_action_are_kept_apart(sandbox):
    generate(sandbox, 'setup = [{ uses = "acme/login@v1" }]\nplan_setup = [{ uses = "acme/login@v2" }]')
    for old, new in (("v1", PIN), ("v2", NEWER)):
        sandbox.edit(PATH, f"acme/login@{old}", f"acme/login@{new}")
    call(sandbox, "ci", "--check")
    sandbox.edit(PATH, PIN, NEWER)
    call(sandbox, "ci", "--check")


@pytest.mark.parametrize(
    ("edited", "code"),
    [(f"actions/checkout@{NEWER}", 0), ("actions/checkout@v6", 1), (f"other/checkout@{PIN}", 1), ("[", 1)],
)
def test_an_edit_may_move_a_pin_of_the_manifest_and_nothing_more(sandbox, edited, code):
    generate(sandbox, f'actions = {{ "actions/checkout" = "{PIN}" }}')
    sandbox.edit(PATH, f"actions/checkout@{PIN}", edited)
    call(sandbox, "ci", "--check", code=code)
    call(sandbox, "ci", "github")
    assert f"actions/checkout@{PIN if code else NEWER}" in uses(sandbox)


@pytest.mark.parametrize(
    ("origin", "version"),
    [
        ("https://github.com/acme/infra", "v7"),
        ("git@github.com-work:acme/infra.git", "v7"),
        ("ssh://git@ssh.github.com:443/acme/infra", "v7"),
        ("git@work:acme/infra", "v7"),
        ("https://acme.ghe.com/acme/infra", "v7"),
        ("../infra.git", "v7"),
        ("https://me@github.example.com/acme/infra", "v3-node20"),
        ("git@code.example.com:acme/infra.git", "v3-node20"),
    ],
)
def test_an_enterprise_server_gets_the_artifacts_that_it_has(sandbox, origin, version):
    generate(sandbox)
    sandbox.commit().git("remote", "add", "origin", origin)
    assert ("Enterprise Server" in generate(sandbox)) == (version != "v7")
    assert f"actions/upload-artifact@{version}" in uses(sandbox)
    assert ("overwrite" in sandbox.read(PATH)) == (version == "v7")
    sandbox.git("remote", "remove", "origin")
    call(sandbox, "ci", "--check")
