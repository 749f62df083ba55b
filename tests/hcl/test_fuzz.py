"""Any input gives a result or a finding. FUZZ_SCALE=50 makes a longer run."""

import random

from tests.hcl.helpers import SCALE, locals_of, value_of
from tests.hcl.test_json_syntax import JSON
from tests.sandbox import FIXTURES
from tfgate.hcl import functions
from tfgate.hcl.convert import to_json
from tfgate.hcl.evaluator import Scope, evaluate
from tfgate.hcl.functions.registry import BUILTINS
from tfgate.hcl.json_syntax import parse_json_file
from tfgate.hcl.limits import measure
from tfgate.hcl.parser import parse_file
from tfgate.hcl.references import references
from tfgate.hcl.syntax import canonical
from tfgate.model.diagnostics import InvalidInput
from tfgate.model.values import Unknown

BITS = [
    *'{}[]()",.:=?*-!~$%\\\n\r\0é',
    "${",
    "%{",
    "...",
    "/*",
    "<<E\n",
    "[*]",
    " for ",
    "1e9",
    "\\ud800",
    "",
]
ATOMS = [
    *(
        "null",
        "true",
        "0",
        "1",
        "-1",
        "2.5",
        "1e900",
        "0e999999999",
        "x",
        "n",
        '"a${x}"',
        '""',
        '"a"',
        '"é%s"',
    ),
    *(
        '"%*"',
        '"%5.2g"',
        '"/(a|)+/"',
        '"10.0.0.0/8"',
        '"::/0"',
        '"9999-12-31T23:59:59Z"',
        '"99999h"',
        '"a: [&b 1, *b]"',
    ),
    *("[]", "{}", '[1, "a", null]', "[x]", "[n]", '["a", "b"]', "[[1], [2]]", "{ a = [x] }", "toset([1, 2])"),
]


def test_damaged_files_never_crash_the_parser_or_the_evaluator():
    chance = random.Random(1)
    samples = [(path.read_bytes(), parse_file) for path in sorted(FIXTURES.glob("hcl/valid/*.tf"))]
    samples += [(JSON, parse_json_file)] * 20
    outcomes = set()
    for _ in range(3000 * SCALE):
        data, parse = chance.choice(samples)
        for _ in range(chance.randint(1, 3)):
            place = chance.randrange(len(data))
            data = data[:place] + chance.choice(BITS).encode() + data[place + chance.randint(0, 2) :]
        try:
            for block in parse(data, "main.tf").blocks:
                for attribute in block.body.attributes.values():
                    references(attribute.expr)
                    canonical(attribute.expr)
                    evaluate(attribute.expr, Scope({}, "main.tf", strict=False))
            outcomes.add("fine")
        except InvalidInput as error:
            assert 1 <= error.findings[0].line <= data.count(b"\n") + 1
            outcomes.add(error.findings[0].code)
    assert outcomes >= {"fine", "syntax"}


def expression(chance, depth):
    if not depth or chance.random() < 0.5:
        return chance.choice(ATOMS)
    a, b, c = (expression(chance, depth - 1) for _ in range(3))
    call = (
        f"{chance.choice([*sorted(BUILTINS), 'try', 'can'])}({', '.join([a, b, c][: chance.randint(1, 3)])})"
    )
    operator = chance.choice(["+", "*", "/", "%", "<", "==", "&&"])
    others = [f"({a} {operator} {b})", f"({a} ? {b} : {c})", f"{a}[{b}]", f"{{for k, v in {a} : k => {b}}}"]
    return chance.choice([call] * 12 + others)


def test_any_arguments_give_a_value_or_a_finding():
    functions.find("", {})
    chance = random.Random(2)
    evaluated = 0
    for _ in range(12_000 * SCALE):
        text = expression(chance, 2)
        try:
            value = value_of(text, x=Unknown("x"), n=locals_of(a="1"))
        except InvalidInput:
            continue
        evaluated += 1
        assert measure(value).unknown or to_json(value).encode(), text
    assert evaluated > 1000
