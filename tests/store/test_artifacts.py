"""Artifacts are whole and unaltered, or they are refused."""

from tests.platforms import database, lines, sh


def test_half_an_artifact_is_never_consumed(stored):
    build = "echo half > $TFGATE_ARTIFACTS/f; if [ -e die ]; then kill -9 $$; fi; echo whole > $TFGATE_ARTIFACTS/f"
    manifest = f'deploy "build" {{\n {sh(build)}\n}}\ndeploy "use" {{\n env = {{ A = deploy.build.artifacts }}\n {sh("cat $A/f >> used.log; chmod +w $A/f; echo spoilt > $A/f")}\n}}'
    stored.write({"tfgate.hcl": manifest}).tfgate("apply", "--auto-approve", code=0)
    stored.tfgate("apply", "--auto-approve", "--only", "deploy.use", code=0)
    stored.write({"die": ""}).tfgate("apply", "--auto-approve", code=1)
    assert (
        stored.json("apply", "--auto-approve", "--only", "deploy.use", code=1).statuses["deploy.use"]
        == "blocked"
    )
    assert lines(stored, "used.log") == ["whole", "whole"]


def test_a_stored_artifact_that_was_altered_is_refused(sandbox):
    manifest = f'deploy "build" {{\n {sh("echo x > $TFGATE_ARTIFACTS/f")}\n}}\ndeploy "use" {{\n run = ["rm", "-r", deploy.build.artifacts]\n}}'
    sandbox.write({"tfgate.hcl": manifest}).tfgate("apply", "--auto-approve", code=0)
    with database(sandbox) as connection:
        connection.execute("UPDATE record SET data = x'790a' WHERE key LIKE 'artifacts/%'")
    assert (
        "do not match their digests"
        in sandbox.tfgate("apply", "--auto-approve", "--only", "deploy.use", code=1).out
    )
