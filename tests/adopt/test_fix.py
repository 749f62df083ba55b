import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.inspecting import codes, load, read, stack, writer
from tfgate.adopt.fix import with_missing_needs
from tfgate.adopt.needs import instance_id, listed, needs_items
from tfgate.files.tree import WorkTree
from tfgate.hcl.printing import quoted
from tfgate.platform.manifest.load import load_manifest
from tfgate.platform.variables import Variables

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
    ],
)
@pytest.mark.parametrize("windows", [False, True])
def test_a_fix_changes_nothing_but_the_needs(sandbox, before, after, windows):
    def saved(block):
        text = f'{HEAD}stack "b" {block}\n'
        return ("\ufeff" + text.replace("\n", "\r\n") if windows else text).encode()

    # A gate above the writer is no path to it.
    text, added = with_missing_needs(load(sandbox, CODE | {"tfgate.hcl": saved(before)}))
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
