import json
from xml.etree import ElementTree

import pytest

from tests.impact.reviewing import HOSTILE, layered, rendered, review_of, with_hostile_names
from tests.sandbox import Sandbox
from tfgate.report.markdown import MARKER
from tfgate.report.review_formats import render
from tfgate.store.store import open_store
from tfgate.terraform.formats.dot import parse_dot


@pytest.fixture
def platform(sandbox):
    return sandbox.copy_fixture("reach").write({".gitignore": "*.tfstate*\n.terraform*\n"}).commit()


def test_compares_with_the_merge_base_and_gives_the_same_bytes_each_time(platform):
    platform.git("branch", "feature")
    platform.edit("dns/main.tf", "var.zone", '"later"')
    platform.commit().git("switch", "--quiet", "feature")
    platform.edit("network/main.tf", "10.0.", "10.1.")
    platform.edit("tfgate.hcl", "needs = [stack.subnets]", "")
    for form in ("json", "html"):
        first, second = (
            platform.tfgate(
                "review", "--base", "main", "--format", form, code=0, env={"PYTHONHASHSEED": seed}
            )
            for seed in "12"
        )
        assert first.out == second.out
    review = platform.json("review", "--base", "main", code=0)
    assert review.stages["stack.dns"]["change"] == "downstream"
    assert [finding["code"] for finding in review.json["findings"]["new"]] == ["undeclared-read"]
    removed = next(edge for edge in review.json["edges"] if edge["change"] == "removed")
    assert (removed["from"], removed["to"]) == ("stack.subnets", "stack.database")
    assert removed["evidence"][0] == {"reason": "needs", "file": "tfgate.hcl", "line": 16}
    assert not (platform.root / ".tfgate/store.sqlite").exists()


def test_a_missing_ref_says_what_to_fetch(platform):
    assert "git fetch origin trunk" in platform.tfgate("review", "--base", "origin/trunk", code=1).err


def test_with_no_base_it_describes_the_platform_and_needs_no_git(sandbox):
    review = review_of(sandbox.copy_fixture("reach"), base=None)
    assert review.verdict == "The platform has 4 stacks and 3 edges, in 3 steps."
    assert review.order == [["stack.network"], ["stack.dns", "stack.subnets"], ["stack.database"]]
    assert "Takes the output cidr into inputs.cidr, at tfgate.hcl:11" in render(review, "text")


def test_no_change_is_said_plainly(platform):
    review = review_of(platform)
    assert (review.risk, review.verdict) == ("none", "This change edits no stage and no edge.")


def test_a_base_that_does_not_load_is_never_taken_for_no_risk(platform):
    good = platform.read("tfgate.hcl")
    review = review_of(platform.write({"tfgate.hcl": "stack {"}).commit().write({"tfgate.hcl": good}))
    assert review.risk == "high" and review.verdict.startswith("Nothing was compared")


def test_a_project_that_is_new_in_a_subfolder_has_its_own_marker(sandbox):
    sandbox.write({"README.md": ""}).commit()
    review = review_of(Sandbox(sandbox.root / "infra--a").copy_fixture("reach"))
    assert {stage.change for stage in review.stages} == {"added"}
    assert render(review, "markdown").startswith(f"{MARKER}<!-- project infra%2D%2Da -->\n")


def test_a_fixed_finding_is_listed(platform):
    good = platform.read("tfgate.hcl")
    platform.edit("tfgate.hcl", "needs = [stack.subnets]", "")
    review = review_of(platform.commit().write({"tfgate.hcl": good}))
    assert [finding.code for finding in review.findings.fixed] == ["undeclared-read"]


def test_the_critical_path_uses_recorded_time_and_leaves_the_store_alone(platform):
    store = open_store(platform.root)
    store.write({"durations": {"stack.network": 10, "stack.dns": 90, "stack.subnets": 5}})
    store.storage._database.close()
    files = {file: file.read_bytes() for file in (platform.root / ".tfgate").glob("store*")}
    platform.edit("tfgate.hcl", "needs = [stack.subnets]", "needs = [stack.subnets, stack.dns]")
    text = render(review_of(platform), "text")
    assert "Before: 2 stages, 1m40s recorded" in text
    assert "After: 3 stages, 1m40s recorded, 1 with no record" in text
    assert files == {file: file.read_bytes() for file in (platform.root / ".tfgate").glob("store*")}
    (platform.root / ".tfgate/store.sqlite").write_text("not a database")
    assert review_of(platform).critical_path.seconds is None


def test_a_real_plan_is_shown_with_what_it_destroys_first_and_its_run_has_a_summary(platform):
    platform.tfgate("apply", "--auto-approve", code=0)
    platform.edit(
        "network/main.tf", '  input = "10.0.0.0/16"', '  input = "10.1.0.0/16"\n triggers_replace = 1'
    )
    platform.edit("dns/main.tf", "input = var.zone", "triggers_replace = var.zone")
    platform.edit("tfgate.hcl", 'path   = "dns"', 'path = "dns"\n protect = ["terraform_data.zone"]')
    platform.tfgate("plan", "--out", "../plan.json", code=1)
    text = platform.tfgate("review", "--base", "HEAD", "--plan", "../plan.json", code=0).out
    assert text.startswith(
        "High risk: This change would replace 3 resources and is denied by policy in stack.dns."
    )
    assert "replace terraform_data.vpc (forced by triggers_replace)" in text
    assert "protect: terraform_data.zone is protected" in text.partition("Denied by policy")[2]
    assert "stack.subnets, previewed: " in text.partition("Planned changes")[2]
    assert "10.1.0.0" not in text
    summary = platform.tfgate("status", "--format", "markdown", code=0).out
    assert "**Failed:** `stack.dns` failed." in summary
    assert "stack.dns" in platform.tfgate("status", "--format", "html", code=0).out


def test_dependencies_can_come_from_saved_graphs(platform):
    graph = 'digraph G {\n"a_b.x"; "a_b.y"; "a_b.z";\n%s\n}\n'
    platform.write({"old.dot": graph % '"a_b.y" -> "a_b.x";', "new.dot": graph % '"a_b.z" -> "a_b.x";'})
    review = platform.json("review", "--base", "HEAD", "--dot", "stack.dns", "old.dot", "new.dot", code=0)
    assert [(d["from"], d["to"], d["change"]) for d in review.json["dependencies"]] == [
        ("a_b.x", "a_b.y", "removed"),
        ("a_b.x", "a_b.z", "added"),
    ]
    assert "stack.dns?" in platform.tfgate("review", "--dot", "stack.dn", "old.dot", "new.dot", code=2).err


def test_a_cycle_is_drawn_whole_and_marked(platform):
    platform.edit("tfgate.hcl", 'path = "network"', 'path = "network"\n needs = [stack.database]')
    pages = rendered(platform)
    assert "has 1 new error" in pages["text"] and "1 cycle among 3 stages" in pages["text"]
    assert [pages[form].count("cycle") for form in ("dot", "svg", "mermaid")] == [3, 3, 3]


def test_names_stay_text(sandbox):
    pages = rendered(with_hostile_names(sandbox))
    stage = f"stack.a[{json.dumps(HOSTILE)}]"
    assert json.loads(pages["json"])["stages"][0]["id"] == stage
    assert len(parse_dot(pages["dot"].encode(), "review.dot").nodes) == 2
    assert stage in "".join(ElementTree.fromstring(pages["svg"]).itertext())
    assert not [form for form in ("markdown", "html", "mermaid", "svg") if "<img" in pages[form]]
    assert "\n#" not in pages["text"]


def test_a_large_platform_is_grouped_before_it_is_drawn(sandbox):
    review = review_of(layered(sandbox, 8, 50), base=None)
    assert render(review, "svg").count('class="node"') == 8
    assert "50 stages" in render(review, "mermaid")


def test_an_ancestor_that_is_missing_is_not_taken_for_a_branch(platform):
    assert "git fetch origin" not in platform.tfgate("review", "--base", "HEAD~9", code=1).err
