import pytest

from tests.inspecting import load, only, stack

CODE = """
resource "aws_db_instance" "main" {}
module "storage" {
  source = "../storage"
}
moved {
  from = aws_db_instance.old
  to   = aws_db_instance.main
}
"""
REMOTE = 'module "far" {\n source = "example.com/a/b/c"\n}'


def unmatched(sandbox, manifest, more=""):
    files = {"tfgate.hcl": manifest, "a/main.tf": CODE + more, "b/main.tf": 'resource "x_y" "z" {}'}
    project = load(sandbox, files | {"storage/main.tf": 'resource "aws_s3_bucket" "logs" {}'})
    return [finding for finding in project.findings if finding.code == "unmatched-pattern"], project


@pytest.mark.parametrize(
    ("pattern", "hint"),
    [
        ("*", None),
        ("aws_db_instance.main[0]", None),
        ('module.storage[\\"eu\\"].aws_s3_bucket.*', None),
        ("aws_s3_bucket.logs", None),
        ("module.storage", None),
        ("aws_db_instance.old", None),
        ("aws_db_instance.mian", "Did you mean aws_db_instance.main?"),
        ("aws_db_instance", "Did you mean aws_db_instance.*?"),
        ("zzz.*", "Correct it"),
    ],
)
def test_a_protect_pattern_is_held_against_the_code(sandbox, pattern, hint):
    found, _ = unmatched(sandbox, stack("a", f'protect = ["{pattern}"]'))
    assert [(f.line, f.remedy[: len(hint or "")]) for f in found] == ([(3, hint)] if hint else [])


def test_a_remote_module_can_hold_any_resource_but_no_bare_type(sandbox):
    _, project = unmatched(sandbox, stack("a", 'protect = ["aws_kms_key.main", "aws_kms_key"]'), REMOTE)
    assert "protects aws_kms_key," in only(project, "unmatched-pattern").message


def test_one_instance_or_one_stack_of_a_rule_is_enough_and_a_typo_is_reported_once(sandbox):
    manifest = 'stack "s" {\n for_each = ["a", "b"]\n path = each.key\n protect = ["x_y.z", "x_y.q"]\n}\n'
    manifest += 'rule "r" {\n resources = ["aws_s3_bucket.*", "aws_s3_buckt.*"]\n condition = false\n}'
    found, _ = unmatched(sandbox, manifest)
    assert [f.message.partition(",")[0] for f in found] == [
        "stack.s protects x_y.q",
        "rule.r judges aws_s3_buckt.*",
    ]
    assert unmatched(sandbox, manifest + '\nallow "unmatched-pattern" {\n reason = "Later."\n}')[0] == []
