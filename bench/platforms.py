"""Generated platforms that both tfgate and Terragrunt can run."""

import json
import random
from pathlib import Path

Needs = dict[str, list[str]]


def layers(depth: int, width: int, fan_in: int = 2, seed: int = 1) -> Needs:
    """Each stack reads `fan_in` stacks of the layer before it. A width of 1 is a chain."""
    rng = random.Random(seed)
    needs: Needs = {}
    above: list[str] = []
    for level in range(depth):
        names = [f"s{level:02}_{column:03}" for column in range(width)]
        needs |= {name: sorted(rng.sample(above, min(fan_in, len(above)))) for name in names}
        above = names
    return needs


def fan(width: int) -> Needs:
    leaves = [f"leaf{column:05}" for column in range(width)]
    return {"hub": [], **{name: ["hub"] for name in leaves}}


def _code(name: str, upstream: list[str], states: Path, resources: int, provider: str) -> str:
    def location(stack: str) -> str:
        return json.dumps(str(states / f"{stack}.tfstate"))

    blocks = [f'terraform {{\n  backend "local" {{\n    path = {location(name)}\n  }}\n{provider}}}']
    for stack in upstream:
        config = f'  backend = "local"\n  config = {{\n    path = {location(stack)}\n  }}'
        blocks.append(f'data "terraform_remote_state" "{stack}" {{\n{config}\n}}')
    read = "".join(f", data.terraform_remote_state.{stack}.outputs.digest" for stack in upstream)
    blocks.append(f'locals {{\n  seen = sha1(join(",", ["r1", "{name}"{read}]))\n}}')
    blocks.append('resource "terraform_data" "part0" {\n  count = 3\n  input = local.seen\n}')
    for number in range(1, resources):
        source = f"terraform_data.part{number // 2}"
        blocks.append(f'resource "terraform_data" "part{number}" {{\n  input = {source}\n}}')
    if provider:
        blocks.append('resource "random_id" "id" {\n  byte_length = 4\n}')
        file = '  filename = "${path.module}/made.txt"\n  content  = random_id.id.hex'
        blocks.append(f'resource "local_file" "made" {{\n{file}\n}}')
    # It covers all that was read, so one stale read shows in every output below it.
    blocks.append('output "digest" {\n  value = terraform_data.part0[0].output\n}')
    return "\n\n".join(blocks) + "\n"


def write(root: Path, needs: Needs, resources: int = 1, provider_host: str = "") -> Path:
    """Terragrunt gets dependencies that only order, its fastest form."""
    (root / "state").mkdir(parents=True)
    sources = (f'    {name} = {{ source = "{provider_host}/{name}" }}\n' for name in ("local", "random"))
    provider = f"  required_providers {{\n{''.join(sources)}  }}\n" if provider_host else ""
    manifest = []
    for name, upstream in needs.items():
        folder = root / "stacks" / name
        folder.mkdir(parents=True)
        (folder / "main.tf").write_text(_code(name, upstream, root / "state", resources, provider))
        paths = json.dumps([f"../{stack}" for stack in upstream])
        (folder / "terragrunt.hcl").write_text(f"dependencies {{\n  paths = {paths}\n}}\n")
        listed = ", ".join(f"stack.{stack}" for stack in upstream)
        manifest.append(f'stack "{name}" {{\n  path  = "stacks/{name}"\n  needs = [{listed}]\n}}\n')
    (root / "tfgate.hcl").write_text("\n".join(manifest))
    (root / ".gitignore").write_text("state/\n.terraform/\n.terragrunt-cache/\nmade.txt\n*.json\n")
    return root


def revise(code: Path) -> None:
    """An edit that changes the stack's resources and its output."""
    code.write_text(code.read_text().replace('["r1', '["r1x'))


def outputs(root: Path) -> dict[str, str]:
    states = sorted((root / "state").glob("*.tfstate"))
    return {path.name: json.loads(path.read_bytes())["outputs"]["digest"]["value"] for path in states}
