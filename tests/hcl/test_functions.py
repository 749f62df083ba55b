"""The engines' own console is the reference for operators, templates and functions."""

import base64
import json
import subprocess

from tests.sandbox import FIXTURES
from tfgate.hcl.convert import to_json
from tfgate.hcl.evaluator import Scope, evaluate
from tfgate.hcl.files import file_functions
from tfgate.hcl.parser import parse_expression, parse_file
from tfgate.hcl.syntax import canonical
from tfgate.model.diagnostics import InvalidInput

DATA = {"data/a.txt": "é\n", "data/deep/b.tftpl": "%{ for n in names ~}\n  ${upper(n)}\n%{ endfor ~}\n"}


def test_every_expression_gives_what_the_engine_gives(project, engine):
    source = (FIXTURES / "hcl/expressions.hcl").read_text()
    groups = parse_file(source.encode(), "expressions.hcl").attributes
    cases = [
        (text, expr)
        for name, group in groups.items()
        if engine == "tofu" or name != "only_tofu"
        for text, expr in zip(
            texts_of(source[group.start : group.end], group.expr.items), group.expr.items, strict=True
        )
    ]
    attempts = "".join(f'try(jsonencode({text}\n), "error"),\n' for text, _ in cases)
    project.write(DATA | {"main.tf": f"locals {{\n all = [\n{attempts}]\n}}\n".encode()})
    console = subprocess.run(
        [engine, "console"],
        input="base64encode(jsonencode(local.all))",
        cwd=project.root,
        text=True,
        capture_output=True,
    )
    assert console.returncode == 0, console.stderr
    expected = json.loads(base64.b64decode(json.loads(console.stdout)))

    scope = Scope({}, "expressions.hcl", functions_in(project.root))
    found = [outcome(expr, scope) for _, expr in cases]
    assert len(cases) > 400
    assert [(text, a, b) for (text, _), a, b in zip(cases, found, expected, strict=True) if a != b] == []


def texts_of(group, items):
    """Cuts at each comma up to which the text parses as the next item."""
    pieces = iter(group[group.index("[") + 1 :].split(","))
    for item in items:
        text = next(pieces)
        while not reads_as(text, item):
            text += "," + next(pieces)
        yield text.strip()


def reads_as(text, item):
    try:
        return canonical(parse_expression(text, "")) == canonical(item)
    except InvalidInput:
        return False


def outcome(expr, scope):
    try:
        return to_json(evaluate(expr, scope))
    except InvalidInput:
        return "error"


def functions_in(root):
    return file_functions(
        lambda path: (root / path).read_bytes() if (root / path).is_file() else None,
        lambda folder: [str(p.relative_to(root / folder)) for p in (root / folder).rglob("*") if p.is_file()],
    )
