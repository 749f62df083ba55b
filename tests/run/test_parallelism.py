from tests.inspecting import load, stack
from tfgate.run import parallelism


def test_the_default_fits_the_memory_only_where_stacks_have_providers(sandbox, monkeypatch):
    monkeypatch.setattr(parallelism, "machine_memory", lambda: 4 * 2**30)
    files = {"tfgate.hcl": stack("a"), "a/main.tf": 'resource "terraform_data" "a" {}'}
    assert parallelism.parallelism_of(load(sandbox, files)) == 8
    project = load(sandbox, {"a/main.tf": 'resource "aws_vpc" "a" {}'})
    assert [parallelism.parallelism_of(project, given) for given in (None, 20)] == [3, 20]
    assert [parallelism.stacks_that_fit(size * 2**29) for size in (1, 14, 128)] == [1, 6, 8]
