import os
import shutil

import pytest

from tfgate.files import tree as trees
from tfgate.files.git import base_tree
from tfgate.files.tree import WorkTree
from tfgate.model.diagnostics import TfgateError


@pytest.fixture(params=["on disk", "at a commit"])
def tree(request, repository):
    root = repository.root / "infra"
    return WorkTree(root) if request.param == "on disk" else base_tree(root, "main")


def test_links_and_parents_are_followed_inside_the_repository(tree):
    assert tree.read("link.tf") == tree.read("../modules/m/main.tf") == b"shared"
    assert tree.read("m/../m/main.tf") == b"shared"
    assert tree.real("m") == "../modules/m"
    assert tree.read("a b/é.tf") == b"one"
    assert tree.read("nothing/here") is None and tree.digest("nothing") is None
    assert tree.files_under("m") == ["m/main.tf"]
    assert tree.files_under(".") == ["a b/é.tf", "link.tf", "loop", "out"]


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("out", "outside"),
        ("../../secret", "outside"),
        ("loop", "loop"),
        ("../.git/config", ".git"),
        ("m", "regular"),
    ],
)
def test_what_may_not_be_read_is_an_error(tree, path, cause):
    with pytest.raises(TfgateError, match=cause):
        tree.read(path)


def test_an_oversize_file_has_a_digest_and_cannot_be_read(tree, monkeypatch):
    monkeypatch.setattr(trees, "MAX_FILE_BYTES", 3)
    with pytest.raises(TfgateError, match="limit"):
        tree.read("link.tf")
    assert tree.digest("link.tf") == WorkTree(tree.root).digest("../modules/m/main.tf")
    assert tree.read("a b/é.tf") == b"one"


def test_a_pipe_is_refused_and_not_waited_for(sandbox):
    os.mkfifo(sandbox.root / "main.tf")
    with pytest.raises(TfgateError, match="regular"):
        WorkTree(sandbox.root).read("main.tf")


def test_gitignore_holds_with_and_without_git(repository):
    repository.write({"infra/.gitignore": "!keep.log\n", "infra/keep.log": ""})
    with_git = WorkTree(repository.root).files_under(".")
    shutil.rmtree(repository.root / ".git")
    assert WorkTree(repository.root).files_under(".") == with_git
    assert "infra/keep.log" in with_git and "infra/a b/debug.log" not in with_git
    assert WorkTree(repository.root).entries("infra/a b") == ["debug.log", "é.tf"]


def test_a_deleted_file_is_not_listed(repository):
    (repository.root / "infra/a b/é.tf").unlink()
    assert WorkTree(repository.root).files_under("infra/a b") == []
