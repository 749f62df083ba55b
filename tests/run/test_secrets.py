import base64

import pytest

from tests.platforms import block, lines, output, sh, stack
from tests.servers import refusing_server

CANARY = "canary-7f3a-do-not-leak"
PUBLISH = (
    'echo "$V"; python3 -c "import json, os; print(json.dumps(dict(v=os.environ[\'V\'])))" > $TFGATE_OUTPUT'
)


def everything_kept(project, *results):
    files = b"".join(path.read_bytes() for path in (project.root / ".tfgate").rglob("*") if path.is_file())
    return files.decode(errors="replace") + "".join(result.out + result.err for result in results)


@pytest.mark.parametrize("source", ["$TF_VAR_p", "$(cat s/terraform.tfvars)", "$(cat s/terraform.tfstate)"])
def test_an_earlier_stage_cannot_leak_the_secret_of_a_stack(sandbox, source):
    code = 'variable "p" {\n sensitive = true\n}\noutput "o" {\n value = "${var.p}-out"\n sensitive = true\n}'
    sandbox.write(
        {
            "tfgate.hcl": block("stack", "s", 'path = "s"'),
            "s/main.tf": code,
            "s/terraform.tfvars": f'p = "{CANARY}"',
        }
    )
    sandbox.env["TF_VAR_p"] = f"{CANARY[:7]}hidden-by-the-file"
    sandbox.tfgate("apply", "--auto-approve", code=0)
    check = block("check", "c", "gates = [stack.s]", sh(f'export V="{source}"; {PUBLISH}; test ! -e fail'))
    sandbox.write({"tfgate.hcl": sandbox.read("tfgate.hcl") + check})
    passed = sandbox.tfgate("apply", "--only", "check.c", code=0)
    failed = sandbox.write({"fail": ""}).tfgate("plan", code=1)
    assert "***" in failed.out and CANARY[:7] not in everything_kept(sandbox, passed, failed)


@pytest.mark.parametrize("mark", ["sensitive", "ephemeral"])
@pytest.mark.parametrize(
    "value",
    [
        "base64encode(var.p)",
        "jsonencode({ raw = var.p, auth = base64encode(var.p) })",
        '"${var.p}:${local.encoded}"',
        'join(",", [for text in [var.p] : "${text} ${base64encode(text)}"])',
    ],
)
def test_what_is_computed_from_a_secret_is_secret(sandbox, mark, value):
    manifest = block("variable", "p", f"{mark} = true") + "locals {\n encoded = base64encode(var.p)\n}\n"
    manifest += block(
        "check", "c", f"env = {{ V = {value} }}", sh(PUBLISH + "; echo $V | grep -o 'Y2Fu[A-Za-z0-9=]*'")
    )
    result = sandbox.write({"tfgate.hcl": manifest}).tfgate("apply", code=0, env={"TFGATE_VAR_p": CANARY})
    kept = everything_kept(sandbox, result)
    assert CANARY not in kept and base64.b64encode(CANARY.encode()).decode() not in kept


def test_a_credential_in_backend_config_goes_with_the_run(project):
    manifest = block("variable", "p", "ephemeral = true")
    manifest += block("stack", "s", 'path = "s"', 'backend_config = ["password=${var.p}"]')
    with refusing_server() as url:
        code = f'terraform {{\n backend "http" {{\n address = "{url}"\n username = "u"\n}}\n}}' + stack()
        result = project.write({"tfgate.hcl": manifest, "s/main.tf": code}).tfgate(
            "plan", code=0, env={"TFGATE_VAR_p": CANARY}
        )
    assert CANARY not in everything_kept(project, result)


def test_a_null_in_env_unsets_the_variable(sandbox):
    unset = ("env = { TOKEN = null, TF_VAR_v = null }", sh("! printenv TOKEN"))
    manifest = (
        block("check", "c", *unset)
        + block("policy", "p", *unset)
        + block("stack", "s", 'path = "s"', unset[0])
    )
    sandbox.write(
        {"tfgate.hcl": manifest, "s/main.tf": 'variable "v" {\n default = "own"\n}' + stack("var.v")}
    )
    sandbox.tfgate("apply", "--auto-approve", code=0, env={"TOKEN": "t", "TF_VAR_v": "ambient"})
    assert output(sandbox, "s") == "own"


@pytest.mark.parametrize(
    ("url", "is_secret"),
    [
        ("https://app.example.com", False),
        ("https://db.example.com:5432/application", False),
        ("pw=hunter2", True),
    ],
)
def test_only_the_password_of_a_sensitive_object_keeps_an_output_out_of_the_store(sandbox, url, is_secret):
    value = (
        '{ user = "application", role = "app", host = "db.example.com", port = 5432, password = "hunter2" }'
    )
    manifest = block("stack", "s", 'path = "s"') + block(
        "check", "smoke", 'run = ["echo", deploy.d.outputs.v]'
    )
    env = f'env = {{ V = "{url}", ALL = jsonencode(stack.s.outputs.conn), U = stack.s.outputs.conn.user }}'
    manifest += block("deploy", "d", env, sh(f"echo ran >> ran.log; {PUBLISH}"))
    sandbox.write(
        {"tfgate.hcl": manifest, "s/main.tf": f'output "conn" {{\n sensitive = true\n value = {value}\n}}'}
    )
    first = sandbox.json("apply", "--auto-approve", code=0)
    assert ("its output v holds a secret" in first.stages["deploy.d"]["reason"]) == is_secret
    sandbox.tfgate("apply", "--changed", "--auto-approve", code=0)
    assert len(lines(sandbox, "ran.log")) == 1 + is_secret and "hunter2" not in everything_kept(
        sandbox, first
    )
