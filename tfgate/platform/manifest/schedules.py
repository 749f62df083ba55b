"""Reads a `schedule` block."""

from datetime import UTC, datetime

from tfgate.model.diagnostics import did_you_mean
from tfgate.model.schedules import Schedule
from tfgate.model.values import is_known
from tfgate.platform.manifest.arguments import BlockArguments, settle

_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
}
# It becomes part of a run's id and of a job's.
_MAX_NAME = 64


def read_schedule(block: BlockArguments, only: tuple[str, ...]) -> Schedule:
    name = block.block.labels[0]
    if not name.isascii() or len(name) > _MAX_NAME:
        raise block.fault(f'schedule "{name}"', f"needs a name of at most {_MAX_NAME} ASCII characters.")
    require_public(block, but=("only",))
    if "only" in block.attributes and not only:
        raise block.fault("only", "names nothing. Leave it out to select every stage.")
    schedule = Schedule(
        name=name,
        cron=_cron(block),
        timezone=_timezone(block),
        command=block.choice("command", ("drift", "plan", "apply")),
        only=only,
        with_upstream=switched_on(block, "with_upstream"),
        auto_approve=switched_on(block, "auto_approve"),
    )
    if schedule.auto_approve and schedule.command != "apply":
        raise block.fault("auto_approve", 'goes with command = "apply".')
    return schedule


def switched_on(block: BlockArguments, name: str) -> bool:
    return name in block.attributes and block.flag(name) is True


def require_public(block: BlockArguments, but: tuple[str, ...] = ()) -> None:
    """For values that are written into a committed pipeline."""
    for name, attribute in block.attributes.items():
        value, trace = block.traced(attribute.expr)
        if trace.sensitive:
            raise block.fault(name, "is written into the pipeline, so it cannot use a sensitive value.")
        if trace.uses or (name not in but and not is_known(settle(value))):
            raise block.fault(name, "cannot use a stage's results, or a variable that has no default.")


def _cron(block: BlockArguments) -> str:
    from cronsim import CronSim, CronSimError

    text = " ".join(block.text("cron", "").split())
    text = _NICKNAMES.get(text.lower(), text)
    if text.count(" ") != 4:
        raise block.fault("cron", 'takes five fields, such as "30 2 * * *": minute hour day month weekday.')
    try:
        next(CronSim(text, datetime(2000, 1, 1, tzinfo=UTC)))
    except CronSimError as error:
        raise block.fault("cron", f"is not valid: {str(error).lower()}.") from None
    except StopIteration:
        raise block.fault("cron", "names a day that never comes.") from None
    return text


def _timezone(block: BlockArguments) -> str:
    name = block.text("timezone", "UTC")
    if name == "UTC":
        return name
    from zoneinfo import ZoneInfo, available_timezones

    try:
        # "localtime" is another zone on each machine.
        if name != "localtime":
            return ZoneInfo(name).key
    except (KeyError, ValueError, OSError):
        pass
    known = available_timezones() - {"localtime"}
    hint = did_you_mean(name, known) if known else " This machine has no such database: install tzdata."
    raise block.fault("timezone", f'takes a name from the tz database, such as "Europe/Berlin".{hint}')
