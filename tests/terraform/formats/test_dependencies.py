import random

from tfgate.model.graphs import reachable
from tfgate.terraform.formats.dependencies import Dependencies, Resource, compare, fold


def graph_of(needs, opaque=()):
    return Dependencies({name: Resource(name, opaque=name in opaque) for name in needs}, needs)


def test_folding_keeps_reachability_even_through_cycles():
    chance = random.Random(1)
    names = list("abcdefghij")
    for _ in range(300):
        graph = {name: chance.sample(names, chance.randint(0, 2)) for name in names}
        kept = set(chance.sample(names, 4))
        folded = fold(graph, kept)
        for name in kept:
            assert reachable(folded, [name]) - {name} == reachable(graph, [name]) & kept - {name}


def test_an_edge_that_others_imply_is_no_difference():
    direct = graph_of({"a": [], "b": ["a"], "c": ["a", "b"]})
    assert compare(direct, graph_of({"a": [], "b": ["a"], "c": ["b"]})).only_in == {}
    assert compare(direct, graph_of({"a": [], "b": ["a"], "c": ["a"], "d": []})).only_in == {
        ("b", "c"): "stack",
        "d": "dot",
    }


def test_a_remote_module_stands_for_its_resources():
    source = graph_of({"t.a": [], "module.m": ["t.a"]}, opaque=["module.m"])
    printed = graph_of({"t.a": [], "module.m.t.b": ["t.a"], "module.m.module.n.t.c": ["module.m.t.b"]})
    assert compare(source, printed).only_in == {}
