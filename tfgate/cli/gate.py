import os
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

import click
from msgspec import Struct
from msgspec.structs import replace

from tfgate.cli.options import format_option, values_option, variable_options
from tfgate.cli.output import is_on_terminal, show, show_json
from tfgate.files.repository import repository_top
from tfgate.files.tree import WorkTree
from tfgate.gate.policies import PolicyCommand, command_verdicts, denial, manifest_verdicts, policy_commands
from tfgate.gate.rules import limit_verdicts
from tfgate.model.diagnostics import WrongUsage
from tfgate.model.documents import read_document
from tfgate.model.outcomes import Change, Status, Verdict, count_changes
from tfgate.model.platform import MANIFEST, Stage
from tfgate.model.secrets import Secrets
from tfgate.platform.manifest.load import Manifest, load_manifest
from tfgate.platform.selectors import select_one
from tfgate.platform.source import Variables
from tfgate.process import logs
from tfgate.process.signals import catching_signals
from tfgate.process.supervisor import Stopped, Supervisor
from tfgate.report.changes import NO_VALUES, has_values_to_show
from tfgate.report.run_text import change_lines, quoted, verdict_lines
from tfgate.terraform.formats.differences import value_lines
from tfgate.terraform.formats.effects import replaced_texts
from tfgate.terraform.formats.plans import parse_plan


class GateReport(Struct, frozen=True, kw_only=True):
    format_version: int = 1
    status: Status
    reason: str
    changes: list[Change]
    verdicts: list[Verdict]
    error: str


@click.command
@click.argument(
    "plan_file", metavar="PLAN.json", type=click.Path(dir_okay=False, allow_dash=True, path_type=Path)
)
@click.option(
    "--stage", "selector", metavar="STAGE", help="The stack that was planned. Default: by the folder."
)
@click.option("--protect", multiple=True, metavar="GLOB", help="Refuse to destroy resources that match.")
@click.option("--max-destroy", type=click.IntRange(min=0), help="Refuse to destroy more resources than this.")
@click.option("--policy", multiple=True, metavar="COMMAND", help="Run COMMAND with the plan's path added.")
@variable_options
@values_option
@format_option("text", "json")
def gate_command(
    plan_file: Path,
    selector: str | None,
    protect: tuple[str, ...],
    max_destroy: int | None,
    policy: tuple[str, ...],
    variables: Variables,
    values: bool,
    format_: str,
) -> int:
    """Apply policy to one plan that you made yourself.

    The policy is that of the flags, and that of the nearest tfgate.hcl.

    \b
    Example:
      terraform show -json plan.out | tfgate gate - --protect 'aws_db_instance.*'
    """
    root, secrets = Path.cwd(), Secrets()
    commands = [_flag_command(text, root) for text in policy]
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        copy = work / "plan.json"
        if str(plan_file) == "-":
            with copy.open("wb") as file:
                shutil.copyfileobj(sys.stdin.buffer, file)
        text = read_document(copy if copy.exists() else plan_file)
        plan = parse_plan(text, "Standard input" if copy.exists() else str(plan_file))
        secrets.add(*plan.secrets)
        verdicts = list(limit_verdicts(plan, protect, max_destroy))
        if project := _nearest_project(root) or (root if selector else None):
            manifest = load_manifest(WorkTree(project), variables)
            stacks = _stacks(manifest, selector, root.relative_to(project).as_posix())
            secrets.add(manifest.secret_values())
            values |= manifest.platform.settings.show_values
            verdicts += manifest_verdicts(plan, manifest, stacks)
            commands += policy_commands(manifest, stacks, project)
        if commands:
            # Whatever it was saved as, a policy command gets plain UTF-8.
            copy.write_text(text, encoding="utf-8")
        supervisor = Supervisor(work)
        with catching_signals(lambda count: supervisor.interrupt()) as signals:
            try:
                outside, said = command_verdicts(commands, copy, supervisor, os.environ, work / "log")
            except Stopped:
                outside, said = [], ""
        if signals:
            return 128 + signals[0]
    verdicts = [secrets.mask_verdict(verdict) for verdict in dict.fromkeys(verdicts + outside)]
    changes = [secrets.mask_change(change.summary) for change in plan.changes]
    if values := values or is_on_terminal(format_):
        for old, new in replaced_texts(plan):
            secrets.add_replaced(old, new)
        pairs = zip(changes, plan.changes, strict=True)
        changes = [replace(change, values=value_lines(planned, secrets.mask)) for change, planned in pairs]
    denied = denial(verdicts)
    passed = (
        f"passed {', '.join(dict.fromkeys(v.policy for v in verdicts))}" if verdicts else "no policy applies"
    )
    report = GateReport(
        status="failed" if denied else "succeeded",
        reason=denied or passed,
        changes=changes,
        verdicts=verdicts,
        error=logs.excerpt(secrets.mask(said)),
    )
    if format_ == "json":
        show_json(report)
    else:
        closing = f"Plan: {count_changes(changes)}; {report.reason}"
        hint = [NO_VALUES] * (has_values_to_show(changes) and not values)
        show(
            "\n".join(
                [*change_lines(changes), *hint, *verdict_lines(verdicts), *quoted(report.error), closing]
            )
        )
    return 1 if denied else 0


def _nearest_project(folder: Path) -> Path | None:
    """A pipeline often runs in a stack's folder, and must not miss the policy above it."""
    top = repository_top(folder)
    inside = (above for above in (folder, *folder.parents) if top is None or above.is_relative_to(top))
    return next((above for above in inside if os.path.lexists(above / MANIFEST)), None)


def _stacks(manifest: Manifest, selector: str | None, folder: str) -> list[Stage]:
    if selector:
        stage = select_one(manifest.platform.stages, selector)
        if stage.kind != "stack":
            raise WrongUsage(f"{stage.id} is not a stack.")
        return [stage]
    stacks = [stage for stage in manifest.platform.stages.values() if stage.stack]
    return [stage for stage in stacks if stage.path == folder != "."] or stacks


def _flag_command(text: str, root: Path) -> PolicyCommand:
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise WrongUsage(f"--policy: {error}.") from error
    if not words:
        raise WrongUsage("--policy needs a command.")
    return PolicyCommand(f"policy.{os.path.basename(words[0])}", tuple(words), root)
