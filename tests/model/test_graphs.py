import random
from itertools import pairwise

import pytest

from tfgate.model.globs import covers_address
from tfgate.model.graphs import Ancestry, critical_path, cycles, in_order, reachable


def test_cycles_and_ancestry_agree_with_plain_search():
    for seed in range(500):
        rng = random.Random(seed)
        names = [f"n{index}" for index in range(rng.randint(1, 8))]
        graph = {name: rng.sample(names, min(len(names), rng.randint(0, 2))) for name in names}
        on_a_cycle = {(s, t) for t in graph for s in graph[t] if t in reachable(graph, [s]) or s == t}
        assert {pair for path in cycles(graph) for pair in pairwise(path)} == on_a_cycle, seed
        assert all(path[0] == path[-1] for path in cycles(graph))
        ancestry = Ancestry(graph)
        assert all(ancestry.is_above(a, b) == (a in reachable(graph, [b])) for a in names for b in names), (
            seed
        )


def test_depth_is_no_limit():
    graph = {f"n{index}": [f"n{index + 1}"] for index in range(20_000)} | {"n20000": []}
    assert in_order(graph)[0] == "n20000"
    assert len(critical_path(graph, lambda node: 1.0)) == 20_001


@pytest.mark.parametrize(
    ("pattern", "address", "expected"),
    [
        ("aws_db.*", "aws_db.main", True),
        ("aws_db.main", 'module.a["x.y"].module.b[0].aws_db.main["k"]', True),
        ("module.a", 'module.a["x"].aws_db.main', True),
        ("module.a.aws_db.main", 'module.a["x"].aws_db.main[1]', True),
        ('module.a["x"]', 'module.a["x"].aws_db.main', True),
        ('module.a["x"]', 'module.a["y"].aws_db.main', False),
        ("aws_db.main[0]", "aws_db.main[0]", True),
        ("aws_db.main[0]", "aws_db.main[1]", False),
        ("aws_db.main", "aws_db.main_replica", False),
        ("aws_db.*", 'aws_s3.b["aws_db.main"]', False),
        ("aws_db.*", "data.aws_db.main", False),
    ],
)
def test_address_globs_see_through_modules_and_keys(pattern, address, expected):
    assert covers_address([pattern], address) == expected
