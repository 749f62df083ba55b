from tfgate.hcl.evaluator import Scope, evaluate
from tfgate.hcl.parser import parse_expression
from tfgate.model.values import BadValue, Namespace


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
