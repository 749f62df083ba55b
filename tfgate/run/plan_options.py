"""`--replace`, `--target` and `--refresh-only`: which stack they are for, and whether they found anything."""

import re
import shlex
from collections.abc import Collection, Iterator

from msgspec.structs import replace

from tfgate.model.diagnostics import TfgateError, WrongUsage
from tfgate.model.globs import is_within
from tfgate.model.graphs import reachable, reverse
from tfgate.model.platform import Platform
from tfgate.model.reviewed import PlanOptions
from tfgate.model.secrets import Secrets
from tfgate.model.wording import some
from tfgate.platform.selectors import select_stages
from tfgate.run.options import Options
from tfgate.store import journal
from tfgate.store.store import Store
from tfgate.terraform.formats.plans import Plan


def with_plan_options(platform: Platform, options: Options) -> Options:
    """A review file brings the options of its plan and, unless others are named, its stages."""
    given, review = options.plan_options, options.review
    if given:
        named = select_stages(platform.stages, options.only) if options.only else platform.stages
        stacks = [stage.id for stage in platform.stages.values() if stage.stack and stage.id in named]
        if review and review.plan_options and not options.only:
            stacks = [review.plan_options.stack]
        if len(stacks) != 1:
            flag = given.flags("--")[0].partition("=")[0]
            among = f", and the selection has {some(stacks)}" * bool(stacks)
            raise WrongUsage(f"{flag} is for one stack{among}. Name one with --only.")
        given = replace(given, stack=stacks[0])
    if review is None:
        return replace(options, plan_options=given)
    refuse_other_options(review.plan_options, given or review.plan_options)
    if review.plan_options and not (options.only or options.resume):
        covered = (stage.id for stage in review.stages if stage.binding and stage.id in platform.stages)
        options = replace(options, only=tuple(covered) or (review.plan_options.stack,))
    return replace(options, plan_options=review.plan_options)


def options_left(store: Store, run_id: str, given: PlanOptions | None) -> PlanOptions | None:
    """For a resumed run, which must not replace a resource a second time."""
    if not (given and given.replace):
        return given
    outcomes = (record.entry.outcome for record in journal.changes(store, run_id, [given.stack]))
    if not any(found and found.id == given.stack and found.status == "succeeded" for found in outcomes):
        return given
    return replace(given, replace=()) if given.is_partial else None


def refuse_other_options(reviewed: PlanOptions | None, given: PlanOptions | None) -> None:
    def words(options: PlanOptions | None) -> str:
        return f"{shlex.join(options.flags('--'))} for {options.stack}" if options else "no such option"

    if reviewed != given:
        raise TfgateError(
            f"The review file is refused: it was planned with {words(reviewed)}, "
            f"and this run has {words(given)}."
        )


def refuse_selection(platform: Platform, options: Options, chosen: Collection[str]) -> None:
    given = options.plan_options
    if given is None or given.stack not in chosen:
        return
    flag = given.flags("--")[0].partition("=")[0]
    if platform.stages[given.stack].is_retired or options.job:
        raise WrongUsage(
            f"{flag} does not go with {'--job' if options.job else 'a stack that has destroy = true'}."
        )
    below = reachable(reverse(platform.prerequisites()), [given.stack]).intersection(chosen)
    if given.is_partial and below:
        raise WrongUsage(
            f"With {flag}, only a part of {given.stack} is applied, so nothing below it may start. "
            f"Leave {some(sorted(below))} out, with --only."
        )


def refuse_secret_keys(options: PlanOptions | None, secrets: Secrets) -> None:
    """The store and the review file keep the addresses."""
    for address in (*options.replace, *options.target) if options else ():
        if secrets.appear_in(re.findall(r'"(.*?)"\]', address)):
            raise WrongUsage(
                f"{secrets.mask_address(address)} has a secret as its key, which the record would keep. "
                "Target the resource without its key, or mark the instance with tfgate exec -- taint."
            )


def refuse_unmatched(options: PlanOptions, plan: Plan) -> None:
    """The engines plan nothing for a misspelt address, and exit 0."""
    if unmatched := list(_unmatched(options, plan)):
        raise TfgateError(
            f"{some(unmatched)} names nothing in its plan. Check the address and its instance key"
        )


def _unmatched(options: PlanOptions, plan: Plan) -> Iterator[str]:
    made = {c.summary.address for c in plan.changes if c.summary.action in ("replace", "create")}
    yield from (f"--replace {address}" for address in options.replace if address not in made)
    listed = [c.summary.address for c in (*plan.changes, *plan.unchanged)]
    # A plan lists no data source that it has read, and a refresh-only plan no resource that is as it was.
    for target in options.target if not options.refresh_only else ():
        if "data" not in target.split(".") and not any(is_within(address, target) for address in listed):
            yield f"--target {target}"
