from pathlib import Path

from tests.ci.projects import call, deploy


def test_a_run_writes_its_logs_annotations_and_summary_by_itself(sandbox, tmp_path):
    secret = 'variable "key" {\ndefault = "hush-hush"\nsensitive = true\n}\n'
    failing = deploy("a", "env = { K = var.key }", run="echo $K; echo ::add-mask::x; exit 1")
    sandbox.write({"infra/tfgate.hcl": failing + secret}).commit()
    env = {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": str(tmp_path / "summary")}
    result = call(sandbox, "-C", "infra", "apply", "--auto-approve", "--format", "json", code=1, env=env)
    assert result.statuses == {"deploy.a": "failed"}
    group, end, annotation = (line for line in result.err.splitlines() if line.startswith("::"))
    assert (group, end) == ("::group::Log of deploy.a: failed", "::endgroup::")
    assert annotation.startswith("::error file=infra/tfgate.hcl,line=1,title=failed::deploy.a: ")
    summary = Path(env["GITHUB_STEP_SUMMARY"]).read_text()
    assert "deploy.a" in summary
    assert "hush-hush" not in result.err + summary

    folded = call(sandbox, "-C", "infra", "apply", "--auto-approve", code=1, env={"GITLAB_CI": "true"}).err
    assert folded.count("section_start:") == folded.count("section_end:") == 1


def test_an_engines_log_stays_on_the_runner(sandbox, tmp_path):
    main = 'resource "terraform_data" "r" { input = "a-value" }\n'
    sandbox.write({"s/main.tf": main, "tfgate.hcl": 'stack "s" { path = "s" }'})
    env = {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": str(tmp_path / "summary")}
    result = call(sandbox, "apply", "--auto-approve", env=env)
    assert "::group::Log of stack.s: succeeded\ncreate terraform_data.r" in result.err
    assert "a-value" not in result.out + result.err + (tmp_path / "summary").read_text()

    sandbox.write({"s/main.tf": main.replace('"a-value"', 'tonumber("a-value")')})
    result = call(sandbox, "plan", code=1, env=env)
    assert "a-value" in result.out
    assert "::error " in result.err and "a-value" not in result.err + (tmp_path / "summary").read_text()


def test_check_annotates_by_itself(sandbox):
    sandbox.write({"tfgate.hcl": "# A slip.\nstak {}\n"})
    result = call(sandbox, "check", code=1, env={"GITHUB_ACTIONS": "true"})
    assert result.err.startswith("::error file=tfgate.hcl,line=2,")
