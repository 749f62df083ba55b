"""What an engine accepts, tfgate runs."""

import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.engine.test_versions import ENCRYPTED
from tests.platforms import (
    EVERYTHING,
    block,
    s3_backend,
    sh,
    spy_on_engine,
    stack,
    state,
    use_mirror,
)


def one(project, code, *arguments, more=""):
    return project.write(
        {"tfgate.hcl": block("stack", "s", 'path = "s"', *arguments) + more, "s/main.tf": code}
    )


def test_an_ephemeral_resource_is_no_change(sandbox, tmp_path):
    sandbox.env["TFGATE_ENGINE"] = "tofu"
    one(
        sandbox,
        use_mirror(sandbox, tmp_path, "random") + 'ephemeral "random_password" "p" { length = 9 }' + stack(),
    )
    assert (
        sandbox.json("apply", "--auto-approve", code=0).stages["stack.s"]["reason"]
        == "applied: 1 to create, 1 output"
    )
    sandbox.tfgate("plan", "--detailed-exitcode", code=0)


def test_the_data_source_of_a_check_block_is_no_change(project, tmp_path):
    check = 'check "c" {\n data "local_file" "f" { filename = "page" }\n assert {\n condition = data.local_file.f.content != ""\n error_message = "Empty."\n}\n}'
    one(project, use_mirror(project, tmp_path, "local") + check + stack()).write({"s/page": "a"})
    project.tfgate("apply", "--auto-approve", code=0)
    for command in (["drift"], ["plan", "--detailed-exitcode"], ["apply"]):
        project.tfgate(*command, code=0)


def test_a_const_variable_reaches_every_command(sandbox, minio):
    sandbox.env |= minio.env
    code = 'variable "tier" {\n type = string\n const = true\n}\nmodule "m" { source = "./${var.tier}" }\n'
    one(
        sandbox,
        code + s3_backend(minio, minio.bucket(), "s"),
        'inputs = { tier = "small" }',
        'workspace = "w"',
    )
    sandbox.write({"s/small/main.tf": stack()}).tfgate("plan", "--out", "r.json", code=0)
    sandbox.tfgate("apply", "--plan", "r.json", code=0)
    assert (
        sandbox.json("destroy", *EVERYTHING, code=0).stages["stack.s"]["reason"] == "destroyed: 1 to delete"
    )


def test_a_backend_setting_is_text_unless_the_backend_takes_a_collection(project, minio):
    project.env |= minio.env
    bucket = minio.bucket()
    code = (
        s3_backend(minio, bucket, "s")
        .replace(f'endpoints = {{ s3 = "{minio.url}" }}', "")
        .replace('key = "s"', "")
    )
    settings = json.dumps(['key={"a":1}', f'endpoints={{ s3 = "{minio.url}" }}'])
    one(project, code + stack(), f"backend_config = {settings}").tfgate("apply", "--auto-approve", code=0)
    assert objects(minio, bucket) == ['{"a":1}']


def objects(minio, bucket):
    top = minio.folder / "data" / bucket
    return [str(path.parent.relative_to(top)) for path in top.rglob("xl.meta")]


def test_a_key_with_spaces_and_brackets_is_still_read_at_apply(project, tmp_path):
    required = use_mirror(project, tmp_path, "local")
    lookup = 'data "local_file" "f" {\n for_each = toset(["Site Reliability", "a], \\"b"])\n filename = "../made"\n}'
    one(project, required + lookup, "needs = [stack.top]", more=block("stack", "top", 'path = "top"'))
    project.write(
        {"top/main.tf": required + 'resource "local_file" "f" {\n filename = "../made"\n content = "a"\n}'}
    )
    assert project.json("plan", code=0).stages["stack.s"]["previewed"]


def test_a_set_for_a_variable_with_no_type_fails_with_what_to_declare(project):
    one(
        project,
        'variable "z" {}\nresource "terraform_data" "z" { for_each = var.z }',
        'inputs = { z = toset(["a"]) }',
    )
    assert "type = set(string)" in project.json("plan", code=1).stages["stack.s"]["evidence"][-1]
    project.edit("s/main.tf", "{}", "{ type = set(string) }")
    project.tfgate("plan", code=0)


def test_the_lock_timeout_reaches_the_engine(sandbox):
    calls = spy_on_engine(one(sandbox, stack()))
    sandbox.tfgate("apply", "--auto-approve", "--lock-timeout", "2m", code=0)
    assert [
        "-lock-timeout=120s" in call for call in calls(whole=True) if call.split()[1] in ("plan", "apply")
    ] == [True] * 2


def test_a_version_manager_chooses_the_engine_of_each_folder(sandbox):
    shim = '#!/bin/sh\nexec "$(cat .terraform-version)" "$@"\n'
    manifest = "".join(block("stack", name, f'path = "{name}"') for name in "ab")
    sandbox.write({"tfgate.hcl": manifest, "shim": shim, "a/main.tf": stack(), "b/main.tf": stack()})
    sandbox.write(
        {"a/.terraform-version": shutil.which("terraform"), "b/.terraform-version": shutil.which("tofu")}
    )
    sandbox.env["TFGATE_ENGINE"] = "./shim"
    sandbox.tfgate("apply", "--auto-approve", code=0)
    sandbox.write({"b/.terraform-version": shutil.which("terraform")})
    stale = [sandbox.json("why", stage).json["stale"] for stage in ("stack.a", "stack.b")]
    assert not stale[0] and "the engine version changed" in stale[1]


TOKEN = block(
    "deploy", "d", 'sensitive = ["token"]', sh("""echo '{"token": "made-up-token"}' > $TFGATE_OUTPUT""")
)


@pytest.mark.parametrize("wiring", ["inputs = { token = %s }", "env = { TF_VAR_token = %s }"])
def test_a_stack_that_took_a_secret_of_a_deploy_is_destroyed(project, wiring):
    one(project, 'variable "token" {}' + stack("var.token"), wiring % "deploy.d.outputs.token", more=TOKEN)
    project.tfgate("apply", "--auto-approve", code=0)
    project.tfgate("destroy", *EVERYTHING, code=0)
    assert state(project, "s")["resources"] == []


def test_a_stand_in_has_the_type_of_its_variable(sandbox):
    code = 'variable "token" { type = object({ n = number, tags = map(string) }) }' + stack("var.token.n + 1")
    deploy = TOKEN.replace('\\"made-up-token\\"', '{\\"n\\": 1, \\"tags\\": {}}')
    one(sandbox, code, "inputs = { token = deploy.d.outputs.token }", more=deploy).tfgate(
        "apply", "--auto-approve", code=0
    )
    sandbox.tfgate("destroy", *EVERYTHING, code=0)


def test_a_lost_input_from_the_environment_beats_the_variable_files(sandbox, tmp_path):
    code = (
        use_mirror(sandbox, tmp_path, "local")
        + 'variable "token" {}\ndata "local_file" "f" { filename = var.token }'
    )
    one(sandbox, code + stack(), "inputs = { token = deploy.d.outputs.token }", more=TOKEN)
    sandbox.write({"s/made-up-token": "", "s/terraform.tfvars": 'token = "missing"'}).tfgate(
        "apply", "--auto-approve", code=0
    )
    sandbox.tfgate("destroy", *EVERYTHING, env={"TF_VAR_token": "made-up-token"}, code=0)


def test_a_lost_passphrase_is_asked_for(sandbox):
    sandbox.env["TFGATE_ENGINE"] = "tofu"
    deploy = TOKEN.replace("made-up-token", "made-up-long-token")
    one(sandbox, ENCRYPTED + stack(), "inputs = { passphrase = deploy.d.outputs.token }", more=deploy)
    sandbox.tfgate("apply", "--auto-approve", code=0)
    assert "Set TF_VAR_passphrase" in sandbox.json("destroy", *EVERYTHING, code=1).stages["stack.s"]["reason"]
    sandbox.tfgate("destroy", *EVERYTHING, env={"TF_VAR_passphrase": "made-up-long-token"}, code=0)


def test_a_provider_never_gets_a_stand_in(sandbox, tmp_path):
    code = (
        use_mirror(sandbox, tmp_path, "tls") + 'provider "tls" {\n proxy { url = "http://${var.token}" }\n}\n'
    )
    code += 'variable "token" {}\nresource "tls_private_key" "k" { algorithm = "ED25519" }'
    one(sandbox, code, "inputs = { token = deploy.d.outputs.token }", more=TOKEN).tfgate(
        "apply", "--auto-approve", code=0
    )
    assert "Set TF_VAR_token" in sandbox.json("destroy", *EVERYTHING, code=1).stages["stack.s"]["reason"]
    sandbox.tfgate("destroy", *EVERYTHING, env={"TF_VAR_token": "made-up-token"}, code=0)


def test_a_plan_of_new_workspaces_writes_no_state_and_its_review_is_applied(project, minio):
    project.env |= minio.env
    bucket = minio.bucket()
    settings = s3_backend(minio, bucket, "top").partition('"s3" ')[2].rpartition("}")[0]
    read = (
        f'data "terraform_remote_state" "top" {{\n backend = "s3"\n workspace = "w"\n config = {settings}}}\n'
    )
    below = read + stack("[terraform.workspace, data.terraform_remote_state.top.outputs.out]")
    one(
        project,
        s3_backend(minio, bucket, "s") + below,
        'workspace = "w"',
        "needs = [stack.top]",
        more=block("stack", "top", 'path = "top"', 'workspace = "w"'),
    )
    project.write({"top/main.tf": s3_backend(minio, bucket, "top") + stack('fileset(".", "*")')})
    planned = project.json("plan", "--out", "r.json", code=0)
    assert [stage["previewed"] for stage in planned.stages.values()] == [False, True]
    project.tfgate("drift", code=3)
    assert objects(minio, bucket) == [] and not list(project.root.glob("*/terraform.tfstate*"))
    project.tfgate("apply", "--plan", "r.json", code=0)
    project.tfgate("plan", "--detailed-exitcode", code=0)


def test_a_backend_in_json_syntax_is_left_out_of_the_copy_too(project, minio):
    project.env |= minio.env
    bucket = minio.bucket()
    settings = {"bucket": bucket, "key": "s", "use_path_style": True, "endpoints": {"s3": minio.url}}
    settings |= dict.fromkeys(
        ("skip_credentials_validation", "skip_requesting_account_id", "skip_metadata_api_check"), True
    )
    one(project, stack(), 'workspace = "w"').write(
        {"s/b.tf.json": json.dumps({"terraform": {"backend": {"s3": settings}}})}
    )
    assert project.json("plan", code=0).stages["stack.s"]["changes"] and objects(minio, bucket) == []


class ReadOnlyBucket(BaseHTTPRequestHandler):
    """Google Cloud Storage for a role that may only read. Only the workspace "old" has a state."""

    def do_GET(self):
        stored = {
            "version": 4,
            "serial": 1,
            "lineage": "l",
            "outputs": {"out": {"value": "v1", "type": "string"}},
        }
        if "/o?" in self.path:
            self.answer(200, {"items": [{"name": "old.tfstate"}]})
        elif "old.tfstate" in self.path:
            self.answer(200, stored)
        else:
            self.answer(404, {})

    def do_POST(self):
        self.rfile.read(int(self.headers.get("Content-Length") or 0))
        self.answer(403, {"error": {"code": 403, "message": "It may only read."}})

    def answer(self, code, document):
        self.send_response(code)
        self.send_header("Content-Length", len(data := json.dumps(document).encode()))
        self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *arguments):
        pass


@pytest.mark.parametrize(
    ("workspace", "reason"), [("default", "1 output"), ("new", "1 output"), ("old", "no changes")]
)
def test_a_role_that_may_only_read_can_plan_a_new_stack(project, workspace, reason):
    with ThreadingHTTPServer(("127.0.0.1", 0), ReadOnlyBucket) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        host = f"127.0.0.1:{server.server_port}"
        settings = (
            f'bucket = "b"\n access_token = "made-up"\n storage_custom_endpoint = "http://{host}/storage/v1/"'
        )
        project.env |= {"STORAGE_EMULATOR_HOST": host, "GCE_METADATA_HOST": host}
        one(
            project,
            f'terraform {{\n backend "gcs" {{\n{settings}\n}}\n}}\noutput "out" {{ value = "v1" }}',
            f'workspace = "{workspace}"',
        )
        assert project.json("plan", "--out", "r.json", code=0).stages["stack.s"]["reason"] == reason
        server.shutdown()
