"""Runs a person's own engine command for one stack, once what it needs is in place."""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from tfgate.engine.commands import EngineCommand
from tfgate.engine.driver import StackDriver
from tfgate.engine.modules import SHARED, modules_lock
from tfgate.engine.providers import fetching_lock
from tfgate.files.locks import file_lock
from tfgate.process.supervisor import Exit

# Starts the engine with these words and this environment, and gives how it ended and its errors.
Start = Callable[[list[str], dict[str, str]], tuple[Exit, str]]


def pass_through(driver: StackDriver, command: EngineCommand, home: Path, start: Start) -> Exit:
    cli = driver.cli
    words = cli.words(command.name, *command.arguments)
    if command.needs in ("code", "modules"):
        # These use the folder's own .terraform, where its stacks share their remote modules.
        with ExitStack() as locks:
            if command.needs == "modules" or command.name in ("init", "get"):
                locks.enter_context(file_lock(modules_lock(cli, home)))
            if command.name == "init":
                locks.enter_context(file_lock(fetching_lock(cli, home)))
            if command.needs == "modules":
                cli.run("get", env=SHARED)
            return start(words, cli.environment(SHARED))[0]
    prepare = driver.initialise if command.needs == "backend" else driver.install
    prepare()
    exit_, errors = start(words, cli.environment({}))
    if exit_.code == 1 and not exit_.cause and driver.needs_init(errors):
        prepare(force=True)
        exit_, _ = start(words, cli.environment({}))
    return exit_
