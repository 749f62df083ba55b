import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.inspecting import codes, load, read, stack, writer
from tfgate.adopt import fix, second_reader
from tfgate.adopt.fix import fix_manifest, with_missing_needs
from tfgate.adopt.needs import instance_id, listed, needs_items
from tfgate.files.tree import WorkTree
from tfgate.hcl.printing import quoted
from tfgate.model.diagnostics import TfgateError
from tfgate.platform.manifest.load import load_manifest
from tfgate.platform.source import Variables

CODE = {"a/main.tf": writer("a"), "b/main.tf": writer("b") + read("a")}
HEAD = '# Café\napproval "x" { gates = [stack.a] }\n' + stack("a")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ('{\n  path = "b" # here\n}', '{\n  path = "b" # here\n  needs = [stack.a]\n}'),
        ('{\n\tpath      = "b"\n}', '{\n\tpath      = "b"\n\tneeds     = [stack.a]\n}'),
        ('{ path = "b" }', '{\n  path = "b"\n  needs = [stack.a]\n}'),
        ('{\n  needs = []\n  path = "b"\n}', '{\n  needs = [stack.a]\n  path = "b"\n}'),
        (
            '{\n  needs = [approval.x /* ] */] # why\n  path = "b"\n}',
            '{\n  needs = [approval.x, stack.a /* ] */] # why\n  path = "b"\n}',
        ),
        (
            '{\n  needs = [\n    approval.x # one, \n  ]\n  path = "b"\n}',
            '{\n  needs = [\n    approval.x, # one, \n    stack.a,\n  ]\n  path = "b"\n}',
        ),
        (
            '{\n  needs = true ? [] : ["tag:#"]\n  path = "b"\n}',
            '{\n  needs = [true ? [] : ["tag:#"], stack.a]\n  path = "b"\n}',
        ),
        (
            '{\n  needs = ([approval.x])\n  path = "b"\n}',
            '{\n  needs = [([approval.x]), stack.a]\n  path = "b"\n}',
        ),
        (
            '{\n  path = "b"\n  description = <<-E\n    $${a # ]\n  E\n}',
            '{\n  path = "b"\n  description = <<-E\n    $${a # ]\n  E\n  needs = [stack.a]\n}',
        ),
    ],
)
@pytest.mark.parametrize("windows", [False, True])
def test_a_fix_changes_nothing_but_the_needs(sandbox, before, after, windows):
    def saved(block):
        text = f'{HEAD}stack "b" {block}\n'
        return ("\ufeff" + text.replace("\n", "\r\n") if windows else text).encode()

    # A gate above the writer is no path to it.
    added = fix_manifest(load(sandbox, CODE | {"tfgate.hcl": saved(before)}), Variables())
    text = (sandbox.root / "tfgate.hcl").read_bytes()
    assert second_reader.can_read(saved(before).decode("utf-8-sig"), [])
    assert (text, added) == (saved(after), [("stack.a", "stack.b")])
    assert codes(load(sandbox, {"tfgate.hcl": text})) == []


def test_a_fix_never_closes_a_cycle(sandbox):
    files = CODE | {"a/read.tf": read("b"), "tfgate.hcl": stack("a") + stack("b")}
    project = load(sandbox, files)
    assert with_missing_needs(project)[1] == []
    assert all("close a cycle" in finding.remedy for finding in project.findings)


KEYS = ["dev", "prod", 'a"${b}\\b']


@given(st.lists(st.sets(st.sampled_from(KEYS)), min_size=3, max_size=3))
def test_each_instance_gets_exactly_the_needs_that_it_lacks(tmp_path_factory, targets):
    wanted = {
        key: {instance_id("stack.a", k) for k in found} for key, found in zip(KEYS, targets, strict=True)
    }
    repeat = f"for_each = toset([{', '.join(map(quoted, KEYS))}])\n"
    text = stack("a", repeat) + stack("b", f"{repeat} needs = {listed(needs_items(wanted))}")
    platform = load_manifest(WorkTree(tmp_path_factory.getbasetemp()), Variables(), text.encode()).platform
    assert {key: set(platform.prerequisites()[instance_id("stack.b", key)]) for key in KEYS} == wanted
    assert {stage: found["needs"] for stage, found in second_reader.stacks_in(text).items()} == {
        stage: set(needs) for stage, needs in platform.prerequisites().items()
    }


# Valid, but python-hcl2 cannot parse it.
UNREADABLE = "locals { größe = 1 }\n"
LACKING = HEAD + stack("b", 'needs = [approval.x] # why\n  tags = ["t"]')


@pytest.mark.parametrize(
    "manifest",
    [UNREADABLE + LACKING, LACKING.replace('stack "a"', 'stack "é"').replace("stack.a", '"stack.é"')],
)
def test_our_own_reader_decides_where_python_hcl2_cannot_read(sandbox, manifest):
    added = fix_manifest(load(sandbox, CODE | {"tfgate.hcl": manifest}), Variables())
    assert not second_reader.can_read(manifest, added[0]) and codes(load(sandbox)) == []


@pytest.mark.parametrize(
    ("start", "right", "wrong", "reason"),
    [
        ("", ", stack.a]", "]", "python-hcl2 reads other needs for stack.b"),
        ("", ", stack.a]", ", stack.a, stack.b]", "python-hcl2 reads other needs for stack.b"),
        ("", "approval.x, ", "", "it changes what stack.b needed before"),
        ("", '["t"]', '["t "]', "it changes more than needs"),
        ("", "# why", "", "it changes more than needs"),
        ("", ", stack.a]", ", stack.a", "it does not parse"),
        (UNREADABLE, ", stack.a]", "]", "tfgate reads"),
        (UNREADABLE, '["t"]', '["u"]', "tfgate reads"),
    ],
)
def test_a_wrong_edit_is_not_written(sandbox, monkeypatch, start, right, wrong, reason):
    project = load(sandbox, CODE | {"tfgate.hcl": (start + LACKING).encode()})
    text, added = with_missing_needs(project)
    monkeypatch.setattr(
        fix, "with_missing_needs", lambda _: (text.replace(right.encode(), wrong.encode()), added)
    )
    with pytest.raises(TfgateError, match=reason):
        fix_manifest(project, Variables())
    assert sandbox.read("tfgate.hcl") == start + LACKING
