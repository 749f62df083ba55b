import os

import pytest

from tfgate.files.git import base_tree, tracked_under
from tfgate.files.tree import WorkTree
from tfgate.model.diagnostics import TfgateError


def test_the_base_is_where_the_branch_left(repository):
    repository.git("switch", "--quiet", "--create", "topic")
    repository.git("switch", "--quiet", "main")
    repository.write({"modules/m/main.tf": "later"}).commit()
    repository.git("switch", "--quiet", "topic")
    assert base_tree(repository.root, "main").read("modules/m/main.tf") == b"shared"


def test_a_submodule_is_read_at_its_pinned_commit(repository):
    inner = repository.clone("inner")
    repository.git("-c", "protocol.file.allow=always", "submodule", "--quiet", "add", str(inner.root), "sub")
    repository.commit().write({"sub/modules/m/main.tf": "edited"})
    assert base_tree(repository.root, "main").read("sub/modules/m/main.tf") == b"shared"
    assert "sub/modules/m/main.tf" in WorkTree(repository.root).files_under(".")


def test_a_missing_ref_or_shallow_clone_says_what_to_fetch(repository):
    repository.git("clone", "--quiet", "--depth=1", repository.root.as_uri(), "../shallow")
    with pytest.raises(TfgateError, match=r"git fetch origin other.*--unshallow"):
        base_tree(repository.root.parent / "shallow", "origin/other")
    with pytest.raises(TfgateError, match="does not know"):
        base_tree(repository.root, "--all")


def test_git_runs_no_configured_command_and_works_inside_a_hook(repository, monkeypatch):
    repository.write({"monitor": "#!/bin/sh\ntouch ran\n"})
    repository.git("config", "core.fsmonitor", str(repository.root / "monitor"))
    monkeypatch.setenv("GIT_DIR", ".git")
    monkeypatch.setenv("GIT_INDEX_FILE", ".git/index")
    root = repository.root / "infra"
    assert "link.tf" in WorkTree(root).files_under(".")
    assert [bool(tracked_under(WorkTree(root), path)) for path in ("a b/é.tf", "a b/debug.log", "*")] == [
        True,
        False,
        False,
    ]
    assert not (repository.root / "ran").exists()


@pytest.mark.parametrize("attribute", ["eol=crlf", "ident", "working-tree-encoding=UTF-16", "filter=loud"])
def test_a_file_that_git_converts_on_checkout_is_the_same_until_it_is_edited(sandbox, attribute):
    text = "one $Id$\n".encode("utf-16" if "UTF" in attribute else "ascii")
    sandbox.commit().git("config", "filter.loud.smudge", "sed s/one/ONE/")
    sandbox.git("config", "filter.loud.clean", "touch ran; sed s/ONE/one/")
    sandbox.write({".gitattributes": f"*.txt {attribute}\n", "a.txt": text}).commit()
    file = sandbox.root / "a.txt"
    file.unlink()
    sandbox.git("checkout", "a.txt")
    (sandbox.root / "ran").unlink(missing_ok=True)

    def is_same():
        return base_tree(sandbox.root, "HEAD").digest("a.txt") == WorkTree(sandbox.root).digest("a.txt")

    assert is_same()
    os.utime(file, (1, 1))
    # Only a filter's own command could tell now, and none is ever run.
    assert is_same() == (attribute != "filter=loud")
    file.write_bytes(file.read_bytes().replace(b"I", b"J"))
    assert not is_same() and not (sandbox.root / "ran").exists()
