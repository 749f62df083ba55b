"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
import subprocess
import sys

import click
import pytest

from tests.platforms import stack
from tests.sandbox import REPOSITORY
from tfgate.cli.main import COMMANDS, tfgate
from tfgate.hcl.parser import parse_file
from tfgate.platform.manifest.schema import shape_findings

PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def examples(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", page.read_text(), re.M | re.S)


def commands_in(text):
    """The arguments of each tfgate command, up to a comment, a pipe or a redirection."""
    for line in re.findall(r"(?:^|\| )\s*(?:\$ )?tfgate (.*)", text, re.M):
        yield shlex.split(re.split(r" (?:[>|#]|&&) ", line)[0])


def steady(text):
    """Output without the times, ports and padding that differ from run to run."""
    return re.sub(r" +", " ", re.sub(r"\d+(\.\d+s|\sms)|:\d+/", "", text))


def assert_accepted(arguments):
    group, context = tfgate, click.Context(tfgate)
    arguments = arguments[2:] if arguments[0] == "-C" else arguments
    while isinstance(group, click.Group) and arguments and not arguments[0].startswith("-"):
        group, arguments = group.get_command(context, arguments[0]), arguments[1:]
    values, extra, _ = group.make_parser(click.Context(group)).parse_args(arguments)
    assert extra == []
    for parameter in group.params:
        if isinstance(parameter.type, click.Choice) and isinstance(values.get(parameter.name), str):
            assert values[parameter.name] in parameter.type.choices


@each_page
def test_every_command_and_block_shown_exists(page):
    for text in examples(page, "sh"):
        for arguments in commands_in(text):
            assert_accepted(arguments)
    manifests = [text for text in examples(page, "hcl") if "terragrunt.hcl" not in text]
    assert [
        fault for text in manifests for fault in shape_findings(parse_file(text.encode(), page.name))
    ] == []


@each_page
def test_every_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        other = page.parent / target if target else page
        assert other.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", other.read_text(), re.M)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]


def test_the_readme_shows_what_the_demo_prints(sandbox):
    sandbox.copy_fixture("demo")
    sessions = re.split(r"(?m)^(?=\$ )", "".join(examples(PAGES[0], "console")))[1:]
    for session, code in zip(sessions, (0, 1, 0, 0), strict=True):
        [arguments] = commands_in(session)
        printed = steady(sandbox.tfgate(*arguments[2:], code=code).out)
        for excerpt in session.partition("\n")[2].split("…\n"):
            assert steady(excerpt) in printed


def test_the_tutorial_prints_what_it_shows(project):
    """All its blocks run in one shell, as a reader pastes them. The suite has done the installation."""
    page = (REPOSITORY / "docs/tutorial.md").read_text().partition("\n## 1. ")[2]
    steps = []
    for language, block in re.findall(r"^```(\w*)\n(.*?)^```$", page, re.M | re.S):
        if language == "sh":
            steps.append((block, ""))
        else:
            steps += re.findall(r"^\$ (.*\n)((?:(?!\$ ).*\n)*)", block, re.M)
    # After each step its exit code is printed, and then restored for an `echo $?`.
    script = "".join(f'{command}code=$?; echo "@@$code"; (exit $code)\n' for command, _ in steps)
    printed = re.findall(r"(.*?)@@(\d+)\n", project.run("bash", "-c", f"exec 2>&1\n{script}"), re.S)

    for (command, shown), (output, _) in zip(steps, printed, strict=True):
        pattern = ".*".join(map(re.escape, re.split(r"…\n?", steady(shown))))
        assert re.fullmatch(pattern, steady(output), re.S), command + output
    failures = [
        (command, code) for (command, _), (_, code) in zip(steps, printed, strict=True) if code != "0"
    ]
    apply = "tfgate apply --plan review.json\n"
    assert failures == [("tfgate check\n", "1"), (apply, "3"), (apply, "1")]


def test_the_manifest_of_the_manual_plans_both_environments_and_ships_staging(sandbox):
    manifest = examples(REPOSITORY / "docs/manifest.md", "hcl")[0].replace('"key=', '"path=')
    code = 'terraform {\n backend "local" {}\n}' + stack().replace('"out"', '"host"')
    sandbox.write({"tfgate.hcl": manifest, "stacks/database/main.tf": code, "deploy.sh": "#!/bin/sh\n"})
    # The stand-in for the stack has no AWS database to protect.
    assert [f["code"] for f in sandbox.json("check", code=0).json["findings"]] == ["unmatched-pattern"]
    image = ("--var", f"image=shop@sha256:{'0' * 64}")
    plan = sandbox.json("plan", "--out", "review.json", *image, code=0)
    assert plan.stages['stack.database["prod"]']["changes"]
    # Its probes look at hosts that are not ours.
    sandbox.edit("tfgate.hcl", 'probe "health" {', 'probe "health" {\n when = false')
    held = sandbox.json("apply", "--plan", "review.json", "--only", "*[staging]", *image, code=0)
    assert held.statuses['deploy.service["staging"]'] == "succeeded"


def test_the_python_example_runs():
    [example] = examples(REPOSITORY / "docs/python-api.md", "python")
    assert subprocess.run([sys.executable, "-c", example]).returncode == 0


@pytest.mark.parametrize("name", COMMANDS)
def test_each_help_has_an_example_that_is_accepted(name):
    command = tfgate.get_command(click.Context(tfgate), name)
    inner = command.list_commands(None) if isinstance(command, click.Group) else []
    for each in [command, *(command.get_command(None, other) for other in inner)]:
        shown = list(commands_in(each.help.partition("Example")[2]))
        assert shown, each.name
        for arguments in shown:
            assert_accepted(arguments)


def test_the_shell_completes_commands_options_and_stages(sandbox):
    sandbox.copy_fixture("demo")

    def complete(words):
        env = {"_TFGATE_COMPLETE": "bash_complete", "COMP_WORDS": words, "COMP_CWORD": str(words.count(" "))}
        return [line.partition(",")[2] for line in sandbox.tfgate(env=env, code=0).out.splitlines()]

    assert complete("tfgate app") == ["apply", "approve"]
    assert complete("tfgate apply --auto") == ["--auto-approve"]
    assert complete("tfgate why stack.d") == complete("tfgate plan --only stack.d") == ["stack.database"]
