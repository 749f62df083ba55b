"""Order, gates and approvals hold through a block whose for_each is empty."""

import pytest

from tests.inspecting import codes, load, pairs
from tests.platforms import lines, sh

TRUE = 'run = ["true"]'


def manifest(canary="needs = [check.tests]", production="needs = [deploy.canary]", tests="", more=""):
    return f"""
variable "regions" {{ default = [] }}
check "tests" {{
  run = ["false"]
  {tests}
}}
deploy "canary" {{
  for_each = toset(var.regions)
  tags     = ["early"]
  {TRUE}
  {canary}
}}
deploy "production" {{
  {sh("echo x >> shipped")}
  {production}
}}
{more}"""


@pytest.mark.parametrize(
    "text",
    [
        manifest(),
        manifest(production='needs = ["deploy.canary"]'),
        manifest(production='needs = ["tag:early"]'),
        manifest(production="needs = [for r in var.regions : deploy.canary[r]]"),
        manifest(
            production="needs = local.all",
            more="locals {\n all = [for r in var.regions : deploy.canary[r]]\n}",
        ),
        manifest(production="env = { U = jsonencode([for c in deploy.canary : c.outputs.url]) }"),
        manifest(canary="env = { T = check.tests.outputs.tag }"),
        manifest(canary='needs = each.key == "eu" ? [check.tests] : []'),
        manifest(canary='needs = concat(["check.tests"], each.key == "eu" ? [] : [])'),
        manifest(production='needs = [for r in var.regions : "deploy.canary[${r}]"]'),
        manifest(canary="", tests="gates = [deploy.canary]"),
        manifest(canary="needs = [check.tests]\n gates = [deploy.production]", production=""),
        manifest(
            canary="needs = [deploy.more]",
            more=f'deploy "more" {{\n for_each = []\n needs = [check.tests]\n {TRUE}\n}}',
        ),
    ],
    ids=range(13),
)
def test_the_order_holds_however_the_block_is_named(sandbox, text):
    assert pairs(load(sandbox, {"tfgate.hcl": text})) == {("check.tests", "deploy.production")}


def test_production_does_not_ship_past_a_failed_check(sandbox):
    result = sandbox.write({"tfgate.hcl": manifest()}).json("apply", "--auto-approve", code=1)
    assert result.stages["deploy.production"]["cause"] == ["check.tests"] and lines(sandbox, "shipped") == []


def test_an_inherited_approval_holds_and_is_no_way_to_start_a_one_success_stage(sandbox):
    more = f'approval "go" {{}}\ncheck "fine" {{\n {TRUE}\n}}'
    production = 'trigger = "one_success"\n needs = [deploy.canary, check.tests]'
    sandbox.write({"tfgate.hcl": manifest("needs = [approval.go, check.fine]", production, more=more)})
    assert "approval.go" in sandbox.json("apply", "--auto-approve").stages["deploy.production"]["cause"]
    sandbox.tfgate("approve", "approval.go", code=0)
    assert sandbox.json("apply", "--auto-approve", code=1).statuses["deploy.production"] == "blocked"


def test_an_unknown_key_closes_no_cycle_and_a_branch_not_taken_adds_no_edge(sandbox):
    text = f"""
deploy "app" {{
  for_each = ["a", "b", "c"]
  needs    = each.key == "b" ? [deploy.canary] : []
  {TRUE}
}}
deploy "canary" {{
  for_each = []
  needs    = [deploy.app[each.key], deploy.app["gone"]]
  {TRUE}
}}
"""
    project = load(sandbox, {"tfgate.hcl": text})
    assert pairs(project) == {(f'deploy.app["{key}"]', 'deploy.app["b"]') for key in "ac"}
    assert codes(project) == []
