import os
import shutil

import pytest

from tfgate.files import tree as trees
from tfgate.files.git import base_tree, tracked_under
from tfgate.files.home import private_folder
from tfgate.files.tree import WorkTree
from tfgate.model.diagnostics import TfgateError


@pytest.fixture
def repository(sandbox):
    sandbox.write(
        {
            ".gitignore": "*.log\nbuild/\n",
            "modules/m/main.tf": "shared",
            "infra/a b/é.tf": "one",
            "infra/a b/debug.log": "ignored",
            "infra/build/x.tf": "ignored",
            "infra/.terraform/modules/x.tf": "fetched",
        }
    )
    (sandbox.root.parent / "secret").write_text("secret")
    links = {"m": "../modules/m", "link.tf": "m/main.tf", "loop": "loop", "out": "../../secret"}
    for name, target in links.items():
        (sandbox.root / "infra" / name).symlink_to(target)
    return sandbox.commit()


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


def test_the_private_folder_is_private_ignored_and_never_a_link(repository):
    assert private_folder(repository.root).stat().st_mode & 0o777 == 0o700
    assert repository.git("status", "--porcelain") == ""
    (repository.root / "infra/.tfgate").symlink_to("../modules")
    with pytest.raises(TfgateError, match="link"):
        private_folder(repository.root / "infra")
