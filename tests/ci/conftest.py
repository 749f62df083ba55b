import pytest

from tests.ci.services import GitHub, GitLab


@pytest.fixture
def github():
    with GitHub() as service:
        yield service


@pytest.fixture
def gitlab():
    with GitLab() as service:
        yield service


@pytest.fixture(params=["github", "gitlab"])
def service(request):
    return request.getfixturevalue(request.param)
