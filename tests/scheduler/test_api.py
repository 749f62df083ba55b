import threading

import pytest

from tfgate import GraphError, run_stages


async def later():
    pass


def boom():
    raise RuntimeError("no")


@pytest.mark.parametrize(
    ("action", "status"),
    [
        (lambda: None, "succeeded"),
        (lambda: True, "succeeded"),
        (dict, "succeeded"),
        (lambda: False, "failed"),
        (lambda: 1, "failed"),
        (later, "failed"),
        (lambda: (yield), "failed"),
        (boom, "failed"),
        (lambda: exit(0), "failed"),
    ],
)
def test_only_explicit_success_releases(action, status):
    ran = []
    report = run_stages({"a": [], "b": ["a"]}, {"a": action, "b": lambda: ran.append("b")})
    assert report["a"].status == status
    assert (ran, report.ok) == ((["b"], True) if status == "succeeded" else ([], False))
    assert report["b"].cause == (() if status == "succeeded" else ("a",))


def test_outputs_are_in_the_report():
    assert run_stages({"a": []}, {"a": lambda: {"id": 7}}).outputs == {"a": {"id": 7}}


@pytest.mark.parametrize(
    ("graph", "words"),
    [
        ({"free": [], "a": ["b"], "b": ["a"]}, "a → b → a"),
        ({"free": [], "a": ["fre"], "b": ["b"]}, r"^a needs fre, which is not a stage. Did you mean free\?$"),
        ({"free": [], "a": "free"}, "collection of names"),
    ],
)
def test_a_rejected_graph_starts_nothing(graph, words):
    ran = []
    with pytest.raises(GraphError, match=words):
        run_stages(graph, dict.fromkeys(graph, lambda: ran.append(1)))
    assert ran == []


@pytest.mark.parametrize("bound", [0, -1, True, 1.5, None])
def test_a_bad_worker_bound_is_refused(bound):
    with pytest.raises(ValueError, match="max_workers"):
        run_stages({}, {}, max_workers=bound)


def test_the_graph_is_copied_on_entry():
    graph = {"a": [], "b": iter(["a"])}
    actions = {"a": lambda: graph.clear() or actions.clear(), "b": lambda: None}
    assert [outcome.status for outcome in run_stages(graph, actions).stages] == ["succeeded"] * 2


def test_there_is_no_level_barrier():
    deep = threading.Event()
    actions = {"slow": lambda: deep.wait(30), "a": dict, "b": dict, "c": deep.set}
    assert run_stages({"slow": [], "a": [], "b": ["a"], "c": ["b"]}, actions, max_workers=2).ok
