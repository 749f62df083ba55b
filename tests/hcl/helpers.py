import base64
import json
import os
import subprocess

from tfgate.hcl.convert import to_json
from tfgate.hcl.evaluator import Scope, evaluate
from tfgate.hcl.files import file_functions
from tfgate.hcl.parser import parse_expression
from tfgate.model.diagnostics import InvalidInput
from tfgate.model.values import BadValue, Namespace

SCALE = int(os.environ.get("FUZZ_SCALE", "1"))


def value_of(text, strict=True, **names):
    return evaluate(parse_expression(text, "test.hcl"), Scope(names, "test.hcl", strict=strict))


class Locals(Namespace):
    """Evaluates each expression when it is first asked for, and records the order."""

    def __init__(self, expressions):
        self.expressions = expressions
        self.values = {}
        self.asked = []

    def get(self, name):
        self.asked.append(name)
        if name not in self.expressions:
            raise BadValue(f"There is no local {name}.")
        if name not in self.values:
            self.values[name] = evaluate(
                self.expressions[name], Scope({"local": self}, "test.hcl", strict=False)
            )
        return self.values[name]

    def names(self):
        return self.expressions


def locals_of(**texts):
    return Locals({name: parse_expression(text, "test.hcl") for name, text in texts.items()})


def console_outcomes(project, engine, texts):
    """What the engine's console gives for each expression: its JSON, or "error"."""
    attempts = "".join(f'try(jsonencode({text}\n), "error"),\n' for text in texts)
    project.write({"main.tf": f"locals {{\n all = [\n{attempts}]\n}}\n".encode()})
    console = subprocess.run(
        [engine, "console"],
        input="base64encode(jsonencode(local.all))",
        cwd=project.root,
        text=True,
        capture_output=True,
    )
    assert console.returncode == 0, console.stderr
    return json.loads(base64.b64decode(json.loads(console.stdout)))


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
