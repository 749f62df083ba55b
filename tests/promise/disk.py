"""A platform on disk, and the real effects of running it: the event log and the state files."""

import json
import os
import shlex
import shutil
from dataclasses import dataclass, field
from typing import NamedTuple

from tests.sandbox import Sandbox

CANARY = "canary-7f3a9c"

# Every check, probe and deploy ends in this. It is outside the project, so breaking a stage edits no code.
ACT = """
echo "token $TF_VAR_token, password $PASSWORD"
if [ -e "$WORLD/broken/$1" ]; then result=fail; else result=pass; fi
echo "$result $*" >> "$WORLD/events"
if [ -e "$WORLD/midrun-$1" ]; then
  . "$WORLD/midrun-$1"
  echo "edit $1" >> "$WORLD/events"
fi
[ $result = pass ]
"""

# An update runs no provisioner, so only this can place an apply among the other events.
ENGINE = """#!/bin/sh
[ "$1" = apply ] && echo "apply ${{PWD##*/}}" >> "$WORLD/events"
exec {engine} "$@"
"""

SCRIPT = """# {block.remark}
set -- {block.key} "{block.version}+$IMAGE+($TAKEN)"
for file in {block.key}/files/*; do
  [ -e "$file" ] && read -r line < "$file" && set -- "$@" "$line"
done
. "$WORLD/act"
"""

STACK = """# {block.remark}
variable "token" {{ sensitive = true }}
variable "image" {{ default = "" }}
variable "taken" {{ default = "" }}
{read}
resource "terraform_data" "main" {{
  input            = "{block.version}+${{var.image}}+(${{{taken}}})"
  triggers_replace = var.token
  provisioner "local-exec" {{
    command = "echo $TF_VAR_token; echo create {block.key} terraform_data.main >> $WORLD/events"
  }}
}}
resource "terraform_data" "part" {{
  for_each = fileset("${{path.module}}/files", "*")
  input    = trimspace(file("${{path.module}}/files/${{each.key}}"))
  provisioner "local-exec" {{
    command = "echo create {block.key} 'terraform_data.part[\\"${{each.key}}\\"]' >> $WORLD/events"
  }}
}}
output "out" {{ value = terraform_data.main.output }}
"""

READ = """data "terraform_remote_state" "above" {{
  backend = "local"
  config  = {{ path = "../{block.takes}/terraform.tfstate" }}
}}"""

VARIABLES = """variable "image" {}
variable "regions" { type = set(string) }
variable "enabled" { type = bool }
variable "password" { sensitive = true }
variable "patience" { ephemeral = true }
"""


class Event(NamedTuple):
    # pass, fail, edit, apply or create.
    what: str
    key: str
    detail: str = ""


@dataclass(frozen=True)
class State:
    text: str = ""
    # The input and the id of each resource, by address.
    values: dict = field(default_factory=dict)
    ids: dict = field(default_factory=dict)


def block_text(platform, block):
    def references(blocks):
        return f"[{', '.join(f'{other.kind}.{other.name}' for other in blocks)}]"

    passed = {"image": "var.image"} if block.uses_image else {}
    implied = set(block.gated_by)
    if block.takes and not block.by_state:
        passed["taken"] = f"{platform[block.takes].id}.outputs.out"
        implied.add(block.takes)
    needs = [platform[key] for key in block.needs if key not in implied]
    gates = [other for other in platform.blocks if block.key in other.gated_by]
    arguments = {
        "for_each": block.for_each and "var.regions",
        "when": block.when and "var.enabled",
        "needs": needs and references(needs),
        "gates": gates and references(gates),
    }
    if block.kind == "stack":
        inputs = ", ".join(f"{name} = {value}" for name, value in passed.items())
        arguments["path"] = f'"{block.key}"'
        arguments["workspace"] = block.workspace != "default" and f'"{block.workspace}"'
        arguments["inputs"] = inputs and f"{{ {inputs} }}"
    elif block.kind != "approval":
        passed["password"] = "var.password"
        arguments["run"] = f'["sh", "{block.key}/run.sh"]'
        arguments["watch"] = f'["{block.key}/files/*"]'
        arguments["env"] = f"{{ {', '.join(f'{name.upper()} = {value}' for name, value in passed.items())} }}"
        arguments["timeout"] = block.kind == "probe" and "var.patience"
    body = "".join(f"  {name} = {value}\n" for name, value in arguments.items() if value)
    return f'{block.kind} "{block.name}" {{\n{body}}}\n'


def manifest_text(platform):
    return VARIABLES + "".join(block_text(platform, block) for block in platform.blocks)


def files_folder(block):
    return f"shared/{block.key}" if block.linked else f"{block.key}/files"


def files_of(platform):
    files = {"tfgate.hcl": manifest_text(platform), ".gitignore": "*.tfstate*\n.terraform/\n"}
    for block in platform.blocks:
        if block.kind == "stack":
            read = READ.format(block=block) if block.by_state else ""
            taken = "data.terraform_remote_state.above.outputs.out" if block.by_state else "var.taken"
            files[f"{block.key}/main.tf"] = STACK.format(block=block, read=read, taken=taken)
        elif block.kind != "approval":
            files[f"{block.key}/run.sh"] = SCRIPT.format(block=block)
        files |= {f"{files_folder(block)}/{name}": f"{name}={content}\n" for name, content in block.files}
    return files


def differences(before, after):
    """The new text of each file that differs, or None for one that goes."""
    old, new = files_of(before) if before else {}, files_of(after)
    return {name: new.get(name) for name in old | new if old.get(name) != new.get(name)}


class Disk:
    def __init__(self, world, engine, platform):
        self.world, self.project = world, Sandbox(world / "project")
        self.root = self.project.root
        self.platform, self.broken = None, set()
        self.stacks = [block.key for block in platform.blocks if block.kind == "stack"]
        for folder in ("broken", "reviews"):
            (world / folder).mkdir()
        Sandbox(world).write({"act": ACT, "engine": ENGINE.format(engine=shlex.quote(shutil.which(engine)))})
        for block in platform.blocks:
            (self.root / block.key).mkdir()
            (self.root / files_folder(block)).mkdir(parents=True)
            if block.linked:
                (self.root / block.key / "files").symlink_to(f"../{files_folder(block)}")
        self.write(platform)
        self.project.commit()

    def write(self, platform):
        for name, text in differences(self.platform, platform).items():
            (self.root / name).unlink() if text is None else (self.root / name).write_text(text)
        self.platform = platform

    def set_broken(self, key, is_broken):
        flag = self.world / "broken" / key
        flag.touch() if is_broken else flag.unlink()
        self.broken = {path.name for path in flag.parent.iterdir()}

    def arm(self, editor, platform):
        """Have the editor's command turn the files into those of `platform`, when it next runs."""
        lines = (
            f"rm -f {name}\n" if text is None else f"printf %s {shlex.quote(text)} > {name}\n"
            for name, text in differences(self.platform, platform).items()
        )
        (self.world / f"midrun-{editor.key}").write_text("".join(lines))

    def disarm(self):
        for script in self.world.glob("midrun-*"):
            script.unlink()

    def environment(self, platform):
        # Only a timeout ends a failing probe. Nothing is bound to an ephemeral variable, so it can vary.
        is_failing = any(probe.key in self.broken for probe in platform.stages("probe"))
        own = {
            "WORLD": str(self.world),
            "TFGATE_ENGINE": str(self.world / "engine"),
            "TFGATE_VAR_password": f"{CANARY}-password",
            "TFGATE_VAR_patience": "0.05s" if is_failing else "100s",
            # The engines live for milliseconds, so threads and collecting garbage only cost time.
            "GOGC": "off",
            "GOMAXPROCS": "1",
        }
        # Only a stack's declaration marks this one as a secret.
        token = {"TF_VAR_token": f"{CANARY}-token"} if platform.stages("stack") else {}
        return os.environ | own | token

    def take_events(self):
        log = self.world / "events"
        lines = log.read_text().splitlines() if log.exists() else []
        log.unlink(missing_ok=True)
        return [Event(*line.split(" ", 2)) for line in lines]

    def state_file(self, key, workspace):
        folder = "." if workspace == "default" else f"terraform.tfstate.d/{workspace}"
        return self.root / key / folder / "terraform.tfstate"

    def states(self):
        """Each state that has resources, by its stack's folder and its workspace."""
        found = {}
        for key in self.stacks:
            for workspace in ("default", *(p.name for p in self.root.glob(f"{key}/terraform.tfstate.d/*"))):
                file = self.state_file(key, workspace)
                if file.exists() and (state := parse_state(file.read_text())).ids:
                    found[key, workspace] = state
        return found

    def files_with_canary(self):
        files = (*self.root.glob(".tfgate/**/*"), *self.world.glob("reviews/*"))
        leaking = (file for file in files if file.is_file() and CANARY.encode() in file.read_bytes())
        return [str(file.relative_to(self.world)) for file in leaking]


def parse_state(text):
    values, ids = {}, {}
    for resource in json.loads(text or "{}").get("resources", ()):
        for instance in resource["instances"] if resource["mode"] == "managed" else ():
            index = f'["{instance["index_key"]}"]' if "index_key" in instance else ""
            address = f"terraform_data.{resource['name']}{index}"
            values[address] = instance["attributes"]["input"]["value"]
            ids[address] = instance["attributes"]["id"]
    return State(text, values, ids)
