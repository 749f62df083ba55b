import pytest

from tfgate.hcl.evaluator import Scope, evaluate
from tfgate.hcl.json_syntax import parse_json_file, parse_json_values
from tfgate.hcl.parser import parse_file
from tfgate.hcl.syntax import canonical
from tfgate.model.diagnostics import InvalidInput

JSON = b"""{
  "//": "a comment",
  "terraform": [{"backend": {"remote": {"workspaces": {"name": "a"}}}}],
  "variable": {"v": {"type": "list(string)", "default": ["${kept}"]}},
  "resource": {"t": [{"a": {
    "//": "another",
    "x": "line\\n${var.v}",
    "y": {"${var.v}": 1.5},
    "depends_on": ["t.b"],
    "lifecycle": {"ignore_changes": ["x"]},
    "provisioner": [{"local-exec": {"command": "a"}}, {"local-exec": {"command": "b"}}],
    "dynamic": {"d": {"for_each": "${var.v}", "content": {}}}
  }}]},
  "resource": {"t": {"b": {}}}
}"""
NATIVE = b"""
terraform {
  backend "remote" {
    workspaces { name = "a" }
  }
}
variable "v" {
  type    = list(string)
  default = ["$${kept}"]
}
resource "t" "a" {
  x          = "line\\n${var.v}"
  y          = { (var.v) = 1.5 }
  depends_on = [t.b]
  lifecycle { ignore_changes = [x] }
  provisioner "local-exec" { command = "a" }
  provisioner "local-exec" { command = "b" }
  dynamic "d" {
    for_each = var.v
    content {}
  }
}
resource "t" "b" {}
"""


def shape(body):
    attributes = {name: canonical(attribute.expr) for name, attribute in body.attributes.items()}
    return attributes, [(block.type, block.labels, shape(block.body)) for block in body.blocks]


def test_json_gives_the_tree_of_the_same_native_file():
    assert shape(parse_json_file(JSON, "main.tf.json")) == shape(parse_file(NATIVE, "main.tf"))


def test_lines_are_those_of_the_json_file():
    block = parse_json_file(JSON, "main.tf.json").blocks[2]
    assert (block.line, block.end_line, block.body.attributes["x"].expr.parts[1].line) == (5, 13, 7)


def test_values_are_literal_and_exact():
    body = parse_json_values(
        b'\xef\xbb\xbf{"a": ["${b}", 12345678901234567890, null], "resource": {}}', "v.json"
    )
    values = {name: evaluate(item.expr, Scope({}, "v.json")) for name, item in body.attributes.items()}
    assert values == {"a": ["${b}", 12345678901234567890, None], "resource": {}}


@pytest.mark.parametrize(
    ("data", "line", "words"),
    [
        (b'{\n"locals": {},\n}', 3, "no comma"),
        (b'{"a": [1,\n,]}', 2, "JSON value"),
        (b"{\n// a\n}", 2, "no comments"),
        (b'{"resource":\n"a"}', 2, "JSON object"),
        (b'{"locals": {\n"a": "${"}}', 2, "a value"),
        (b'{"locals": {"a": 1,\n"a": 2}}', 2, "already set"),
        (b'{"a": "\\q"}', 1, "escape"),
        (b"{} {}", 1, "the end"),
        (b"", 1, "JSON value"),
        (b"[" * 5000, 1, "limit"),
    ],
    ids=range(10),
)
def test_faults_have_a_line(data, line, words):
    with pytest.raises(InvalidInput, match=words) as raised:
        parse_json_file(data, "main.tf.json")
    assert raised.value.findings[0].line == line
