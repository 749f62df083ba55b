import pytest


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
