"""Every policy on one plan: the pure ones, then the commands."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from tfgate.model.outcomes import Verdict
from tfgate.model.platform import Guard, Stage
from tfgate.model.values import Unknown
from tfgate.platform.manifest import Manifest
from tfgate.policy.rules import limit_verdicts, rule_verdicts
from tfgate.run import logs
from tfgate.run.processes import CannotStart, Supervisor
from tfgate.terraform.plans import Plan

POLICY_TIMEOUT = 600.0


class PolicyCommand(Struct, frozen=True):
    name: str
    words: tuple[str, ...]
    folder: Path
    env: Mapping[str, str] = {}
    timeout: float = POLICY_TIMEOUT


def guards_of(manifest: Manifest, stage: Stage | None) -> list[Guard]:
    """With no stage to go by, every rule and policy applies."""
    return [guard for guard in manifest.platform.guards if stage is None or stage.id in guard.stages]


def manifest_verdicts(plan: Plan, manifest: Manifest, stage: Stage | None) -> Iterator[Verdict]:
    stacks = [s.stack for s in ([stage] if stage else manifest.platform.stages.values()) if s.stack]
    limits = [stack.max_destroy for stack in stacks if stack.max_destroy is not None]
    limit = min(limits, default=manifest.platform.settings.max_destroy)
    yield from limit_verdicts(plan, [pattern for stack in stacks for pattern in stack.protect], limit)
    for guard in guards_of(manifest, stage):
        if guard.kind == "rule":
            yield from rule_verdicts(plan, manifest, guard, stage)


def policy_commands(manifest: Manifest, stage: Stage | None, root: Path) -> Iterator[PolicyCommand]:
    for guard in guards_of(manifest, stage):
        if guard.kind == "policy":
            block = manifest.guard(guard)
            words, env = block.words("run"), block.text_mapping("env")
            if isinstance(env, Unknown) or any(isinstance(item, Unknown) for item in (*words, *env.values())):
                raise block.fault("run", "and env of a policy must be known: give each variable a value.")
            yield PolicyCommand(
                f"policy.{guard.name}",
                block.texts("run"),
                root / block.text("dir", "."),
                {name: str(value) for name, value in env.items()},
                block.duration("timeout", POLICY_TIMEOUT),
            )


def command_verdicts(
    commands: Sequence[PolicyCommand],
    plan_json: Path,
    supervisor: Supervisor,
    env: Mapping[str, str],
    log: Path,
) -> tuple[list[Verdict], str]:
    """The verdicts, and what the commands that denied had to say. That text is not masked yet."""
    verdicts, said = [], []
    for command in commands:
        logs.note(log, f"$ {command.name}")
        offset = logs.size_of(log)
        own = {**env, **command.env, "TFGATE_PLAN_JSON": str(plan_json)}
        try:
            exit_ = supervisor.run(
                [*command.words, str(plan_json)], command.folder, own, log, timeout=command.timeout
            )
            verdicts.append(Verdict(command.name, exit_.ok, "" if exit_.ok else f"its command {exit_}"))
        except CannotStart as error:
            verdicts.append(Verdict(command.name, False, str(error)))
        if not verdicts[-1].passed:
            said.append(logs.read_from(log, offset).replace(str(plan_json), "the plan"))
    return verdicts, "\n".join(said)


def denial(verdicts: Sequence[Verdict]) -> str:
    """Empty when every policy passed."""
    denied = dict.fromkeys(verdict.policy for verdict in verdicts if not verdict.passed)
    return f"denied by {', '.join(denied)}" if denied else ""
