"""A person at a terminal: changes the platform, runs tfgate, and has each command judged."""

import json
import shlex

from tests.promise.disk import Disk, manifest_text
from tests.promise.model import Model, Run, option
from tests.promise.rules import broken_rules


class BrokenPromise(AssertionError):
    pass


class Session:
    def __init__(self, server, world, engine, platform):
        self.server, self.disk, self.model = server, Disk(world, engine, platform), Model()
        # The platform that an armed edit in mid-run would leave.
        self.armed = None
        self.transcript = [f"# On {engine}, with this tfgate.hcl:", manifest_text(platform)]

    @property
    def platform(self):
        return self.disk.platform

    def say(self, text):
        self.transcript.append(f"# {text}")

    def change(self, text, platform):
        self.say(text)
        self.disk.write(platform)

    def arm(self, text, editor, platform):
        self.say(f"in the next run, from inside {editor.id}: {text}")
        self.disk.arm(editor, platform)
        self.armed = platform

    def tfgate(self, *words):
        """Run a command with the variables as they are now."""
        return self.run([*words, *self.platform.variables])

    def run(self, words):
        disk, reports = self.disk, words[0] in ("plan", "apply")
        # One stage at a time puts the edit at a known place among the events.
        more = ["--format", "json", *["--parallelism", "1"] * bool(self.armed)] if reports else []
        began_with, states = self.platform.with_variables(words), disk.states()
        given = option(words, "--plan")
        review = given and (disk.root / given).read_bytes()

        code, out, err = self.server.run([*words, *more], disk.root, disk.environment(began_with), disk.world)

        events = disk.take_events()
        if any(event.what == "edit" for event in events):
            disk.platform = self.armed
        if reports:
            disk.disarm()
            self.armed = None
        run = Run(
            words=words,
            began_with=began_with,
            platform=self.platform.with_variables(words),
            broken=disk.broken,
            states_before=states,
            states=disk.states(),
            events=events,
            code=code,
            output=out + err,
            report=json.loads(out) if reports and out else None,
            leaks=disk.files_with_canary(),
            rewrote_review=bool(given) and review != (disk.root / given).read_bytes(),
        )
        self._note(run, [*words, *more])
        if faults := broken_rules(self.model, run):
            raise BrokenPromise("\n".join([*faults, "", err]))
        self.model.record(run)
        return run

    def _note(self, run, words):
        lines = [f"$ tfgate {shlex.join(words)}", f"    exit {run.code}"]
        if run.events:
            lines.append(f"    events: {'; '.join(' '.join(event).strip() for event in run.events)}")
        for outcome in run.report["stages"] if run.report else ():
            lines.append(f"    {outcome['id']} {outcome['status']}: {outcome.get('reason', '')}")
        self.transcript += lines if run.report else [*lines, f"    {run.output.strip()}"]
