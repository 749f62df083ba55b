import pytest

from tfgate.files.home import private_folder
from tfgate.model.diagnostics import TfgateError


def test_the_private_folder_is_private_ignored_and_never_a_link(repository):
    assert private_folder(repository.root).stat().st_mode & 0o777 == 0o700
    assert repository.git("status", "--porcelain") == ""
    (repository.root / "infra/.tfgate").symlink_to("../modules")
    with pytest.raises(TfgateError, match="link"):
        private_folder(repository.root / "infra")
