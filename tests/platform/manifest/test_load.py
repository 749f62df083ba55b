import random

import pytest

from tests.sandbox import FIXTURES
from tfgate.audit.order import cycle_findings
from tfgate.files.tree import WorkTree
from tfgate.model.diagnostics import InvalidInput, TfgateError
from tfgate.platform.manifest.load import load_manifest
from tfgate.platform.selectors import select_stages
from tfgate.platform.source import Variables

PROMOTION = """
variable "image" {}
locals {
  environments = toset(["staging", "prod"])
}
check "pinned" {
  gates = ["stack.*"]
  assert {
    condition = can(regex("@sha256:", var.image))
  }
}
stack "network" {
  for_each = local.environments
  path     = "network"
  needs    = each.key == "prod" ? [approval.production] : []
  tags     = [each.key]
}
deploy "service" {
  for_each = local.environments
  run      = ["./deploy.sh", var.image]
  needs    = [stack.network[each.key], stack.network[each.key]]
  env      = { ID = stack.network[each.key].outputs.id }
}
approval "production" {
  needs = [deploy.service["staging"]]
}
deploy "notify" {
  needs   = [deploy.service]
  trigger = "all_done"
  run     = ["true"]
}
"""


@pytest.fixture
def load(tmp_path):
    return lambda text, **given: load_manifest(WorkTree(tmp_path), Variables(**given), text.encode())


def pairs(manifest):
    return sorted((edge.source, edge.target) for edge in manifest.platform.edges)


def test_edges_are_between_instances_and_duplicates_collapse(load):
    manifest = load(PROMOTION)
    assert cycle_findings(manifest.platform) == []
    assert pairs(manifest) == [
        ("approval.production", 'stack.network["prod"]'),
        ("check.pinned", 'stack.network["prod"]'),
        ("check.pinned", 'stack.network["staging"]'),
        ('deploy.service["prod"]', "deploy.notify"),
        ('deploy.service["staging"]', "approval.production"),
        ('deploy.service["staging"]', "deploy.notify"),
        ('stack.network["prod"]', 'deploy.service["prod"]'),
        ('stack.network["staging"]', 'deploy.service["staging"]'),
    ]
    edge = next(edge for edge in manifest.platform.edges if edge.target == 'deploy.service["prod"]')
    assert [(item.reason, item.line, item.output) for item in edge.evidence] == [
        ("needs", 21, None),
        ("outputs", 22, "id"),
    ]


@pytest.mark.parametrize(
    ("selector", "expected"),
    [
        ('stack.network["prod"]', ['stack.network["prod"]']),
        ("stack.network[prod]", ['stack.network["prod"]']),
        ('*["prod"]', ['deploy.service["prod"]', 'stack.network["prod"]']),
        ("tag:prod", ['stack.network["prod"]']),
        ("stack.network", ['stack.network["prod"]', 'stack.network["staging"]']),
    ],
)
def test_selectors(load, selector, expected):
    assert sorted(select_stages(load(PROMOTION).platform.stages, [selector])) == expected


@pytest.mark.parametrize(
    "expression",
    [
        "local.id",
        'try(deploy.a["x"].outputs.other, "none")',
        'join(",", [for d in deploy.a : d.outputs.id])',
        'join(",", values(deploy.a)[*].outputs.id)',
        'jsonencode(deploy.a["x"].outputs)',
        'lookup(deploy.a["x"].outputs, "id", "none")',
        'run.id == "" ? deploy.a["x"].artifacts : "b"',
    ],
)
def test_a_use_of_outputs_is_an_edge_however_it_is_written(load, expression):
    manifest = load(f"""
locals {{
  id = deploy.a["x"].outputs.id
}}
deploy "a" {{
  for_each = ["x"]
  run      = ["true"]
}}
deploy "b" {{
  run = ["echo", {expression}]
}}""")
    assert pairs(manifest) == [('deploy.a["x"]', "deploy.b")]


@pytest.mark.parametrize(
    ("body", "code", "words"),
    [
        ("needs = [stack.netwrok]", "unknown-stage", "Did you mean stack.network?"),
        ("needs = false ? [stack.netwrok] : []", "unknown-stage", "stack.netwrok"),
        ('needs = [stack.network["prd"]]', "unknown-stage", 'Did you mean stack.network["prod"]?'),
        ('needs = [try(stack.network["prd"], null)]', "unknown-stage", "prd"),
        ('gates = ["stak.*"]', "unknown-stage", "No stage matches"),
        ("needs = [network]", "unknown-name", "Did you mean stack.network?"),
        ("env = { A = var.imag }", "unknown-name", "Did you mean var.image?"),
        ("env = { A = each.key }", "unknown-name", "for_each"),
        ("neds = []", "manifest", "Did you mean needs?"),
        ('trigger = "all_dun"', "manifest", "Did you mean all_done?"),
        ('timeout = "5 minutes"', "manifest", '"30s"'),
        ("retries = -1", "manifest", "whole number"),
        ("when = null", "manifest", "true or false"),
        ('tags = [stack.network["prod"].outputs.id]', "manifest", "before the run"),
        ('for_each = stack.network["prod"].outputs.ids', "manifest", "before the run"),
        ("for_each = 3", "manifest", "map or a set"),
        ("env = { A = [1] }", "manifest", "needs text"),
    ],
)
def test_a_mistake_is_named_with_its_line(load, body, code, words):
    with pytest.raises(InvalidInput) as caught:
        load(f'deploy "x" {{\n  run = ["true"]\n  {body}\n}}' + PROMOTION)
    [finding] = caught.value.findings
    assert (finding.code, finding.file, finding.line) == (code, "tfgate.hcl", 3)
    assert words in finding.message


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('stak "a" {}', "Did you mean stack?"),
        ('stack "a" {\n path = "a"\n trigger = "all_done"\n}', "never applies after a failure"),
        ('stack "a" {\n path = "../a"\n}', "must be inside"),
        ('stack "a" {\n path = "a"\n retries = 2\n}', "no argument retries"),
        ('stack "a" {\n path = "a"\n env = { TF_CLI_ARGS_plan = "-destroy" }\n}', "cannot set"),
        ('approval "a" {}\napproval "a" {}', "already declared on line 1"),
        ('check "a" {}', "needs run or an assert"),
        ('probe "a" {}', "one of http"),
        ('deploy "a" {\n run = "make all"\n}', "no shell"),
        ('allow "self-read" {\n reason = " "\n}', "must say why"),
        (
            'locals {\n a = local.b\n b = local.a\n}\napproval "a" {\n tags = [local.a]\n}',
            "defined by each other",
        ),
        (
            'variable "s" {\n default = "x"\n sensitive = true\n}\napproval "a" {\n for_each = [var.s]\n}',
            "sensitive",
        ),
    ],
)
def test_a_manifest_that_cannot_be_safe_is_refused(load, text, words):
    with pytest.raises(InvalidInput, match=words.replace("?", r"\?")):
        load(text)


def test_every_cycle_is_a_path_with_its_lines(load):
    text = "".join(f'approval "{a}" {{\n  needs = [approval.{b}]\n}}\n' for a, b in ["ab", "ba", "cc"])
    first, second = cycle_findings(load(text).platform)
    assert "approval.a → approval.b → approval.a" in first.message
    assert "tfgate.hcl:5: approval.b needs approval.a" in first.message
    assert "tfgate.hcl:2: approval.a needs approval.b" in first.message
    assert "approval.c → approval.c" in second.message


def test_variables_take_the_strongest_source_and_their_type(load, tmp_path):
    text = "".join(f'variable "{name}" {{\n type = list(number)\n default = [0]\n}}\n' for name in "abcd")
    (tmp_path / "v.tfvars").write_bytes(b"\xef\xbb\xbfc = [2]\r\nd = [2]\r\n")
    environ = {f"TFGATE_VAR_{name}": '["1"]' for name in "bcd"}
    manifest = load(text, environ=environ, files=(tmp_path / "v.tfvars",), pairs=("d=[3]",))
    assert [variable.value for variable in manifest.evaluation.variables.values()] == [[0], [1], [2], [3]]


def test_a_variable_with_no_value_is_unknown_until_a_run_refuses_it(load):
    text = 'variable "v" {}\napproval "a" {\n for_each = var.v\n}\napproval "b" {\n needs = [approval.a[var.v]]\n}'
    assert pairs(load(text)) == [('approval.a["*"]', "approval.b")]
    with pytest.raises(InvalidInput, match="v has no value"):
        load(text, required=True)


def test_limits_end_an_explosion_quickly(load):
    doubling = "".join(f"  l{n + 1} = [local.l{n}, local.l{n}]\n" for n in range(45))
    with pytest.raises(InvalidInput) as caught:
        load(
            f'locals {{\n  l0 = "approval.b"\n{doubling}}}\napproval "a" {{\n needs = local.l45\n}}\napproval "b" {{}}'
        )
    assert caught.value.findings[0].code == "limit"
    with pytest.raises(InvalidInput, match="at most 50,000 stages"):
        load(
            'approval "a" {\n for_each = flatten([for a in range(300) : [for b in range(300) : "${a}-${b}"]])\n}'
        )


def test_a_damaged_manifest_gives_a_diagnostic_and_never_a_traceback(load):
    sources = [PROMOTION, (FIXTURES / "demo/tfgate.hcl").read_text()]
    values = [
        "null",
        "1e400",
        "[]",
        "{}",
        "[[null]]",
        "true",
        '""',
        "stack",
        "stack.network",
        "var",
        "run",
        "-1",
    ]
    values += ["{ a = stack }", "[local]", "var.image", '"\\u0000"', "[1.5]", "each", "check.pinned.outputs"]
    refused = 0
    for seed in range(1500):
        rng = random.Random(seed)
        rows = rng.choice(sources).splitlines()
        at = rng.randrange(len(rows))
        name, equals, _ = rows[at].partition("=")
        rows[at] = f"{name}= {rng.choice(values)}" if equals else rng.choice(rows)
        try:
            load("\n".join(rows))
        except TfgateError:
            refused += 1
    assert 500 < refused < 1500
