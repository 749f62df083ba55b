"""Parses HCL's native syntax. Every refusal is one finding with the code "syntax"."""

import re
from collections.abc import Callable
from typing import TypeVar

from tfgate.hcl import templates
from tfgate.hcl.expressions import expression, from_names
from tfgate.hcl.scanner import ANY_SPACE, BARE_CR, INLINE, LINE_END, NAME, SIMPLE, OneLineScanner, Scanner
from tfgate.hcl.syntax import Attribute, Block, Body, Expr, Literal
from tfgate.model.diagnostics import invalid

MAX_FILE_BYTES = 16 * 2**20

T = TypeVar("T")

_match_item = re.compile(
    rf"{ANY_SPACE}({NAME}){INLINE}(?:(=)(?!=)(?:[ \t]*+(?:{SIMPLE})(?=\r?\n|[ \t]++\#))?)?"
).match
_match_label = re.compile(rf'{INLINE}(?:(\{{)|"([ !#&-\[\]-~]*+)"|({NAME})|("))').match
_match_line_end = re.compile(rf"{INLINE}(?:{LINE_END})").match


def decode(data: bytes, file: str) -> str:
    """Bytes that are not UTF-8 become lone surrogates, which the parser lets pass in comments only."""
    if len(data) > MAX_FILE_BYTES:
        raise invalid("syntax", f"The file is larger than the limit of {MAX_FILE_BYTES >> 20} MiB.", file, 1)
    if data.startswith(b"\0GITCRYPT\0"):
        raise invalid("syntax", "The file is encrypted with git-crypt.", file, 1, "Run git-crypt unlock.")
    if data.startswith((b"\xff\xfe", b"\xfe\xff")) or b"\0" in data[:4]:
        raise invalid(
            "syntax",
            "The file is UTF-16 or UTF-32, as a PowerShell redirect writes, and HCL must be UTF-8.",
            file,
            1,
            "Save it as UTF-8.",
        )
    if b"\r" in data and b"\n" not in (lines := data.rstrip()) and (b"\r" in lines or b"\n" not in data):
        # A comment at the top would swallow the whole file. An editor may have added a last line feed.
        raise invalid("syntax", BARE_CR, file, 1)
    return data.decode("utf-8", "surrogateescape").removeprefix("\ufeff")


def parse_file(data: bytes, file: str) -> Body:
    return _parse(Scanner(decode(data, file), file), lambda s: _body(s, None), "an argument or a block")


def parse_expression(text: str, file: str, line: int = 1) -> Expr:
    return _parse(Scanner(text, file, line), lambda s: expression(s, True), "the end of the expression")


def parse_template(text: str, file: str, line: int = 1, one_line: bool = False) -> Expr:
    """`one_line` is for the text of a JSON string, whose line breaks are not the file's."""
    return _parse(
        (OneLineScanner if one_line else Scanner)(text, file, line),
        lambda s: templates.whole(s, expression),
        "the end",
    )


def _parse(scanner: Scanner, read: Callable[[Scanner], T], expected: str) -> T:
    try:
        result = read(scanner)
    except RecursionError:
        # The nesting limit assumes a shallow stack, and a template can be parsed deep in an evaluation.
        raise scanner.error("The nesting is too deep.") from None
    if scanner.peek():
        raise scanner.unexpected(expected)
    return result


def _body(scanner: Scanner, opened: int | None) -> Body:
    text, line_at = scanner.text, scanner.line_at
    attributes: dict[str, Attribute] = {}
    blocks: list[Block] = []
    while found := _match_item(text, scanner.position):
        name, equals, string, names = found.groups()
        start = found.start(1)
        line = line_at(start)
        scanner.position = end = found.end()
        if not equals:
            blocks.append(_block(scanner, name, start, line))
        elif name in attributes:
            raise scanner.error(f'"{name}" is already set on line {attributes[name].line}.', start)
        elif names or string is not None:
            value = from_names(names, line) if names else Literal(string, line)
            attributes[name] = Attribute(name, value, line, start, end)
            continue
        else:
            attributes[name] = Attribute(name, expression(scanner, False), line, start, scanner.position)
        if not _match_line_end(text, scanner.position):
            raise scanner.unexpected(f"a new line after the {'argument' if equals else 'block'}")
    if opened is not None:
        if scanner.peek() != "}":
            raise scanner.unexpected('an argument, a block or "}"', opened)
        scanner.position += 1
    return Body(attributes, blocks)


def _block(scanner: Scanner, kind: str, start: int, line: int) -> Block:
    labels: list[str] = []
    while True:
        found = _match_label(scanner.text, scanner.position)
        if not found:
            raise scanner.unexpected('a label or "{"' if labels else f'"=" or "{{" after "{kind}"')
        scanner.position = found.end()
        if found[1]:
            break
        labels.append(_escaped_label(scanner) if found[4] else found[3] or found[2])
    if _match_line_end(scanner.text, scanner.position):
        scanner.descend()
        body = _body(scanner, scanner.position - 1)
        scanner.depth -= 1
    else:
        body = _one_line_body(scanner)
    return Block(kind, tuple(labels), body, line, scanner.line_at(scanner.position), start, scanner.position)


def _escaped_label(scanner: Scanner) -> str:
    start = scanner.position
    label = templates.quoted(scanner, expression)
    if not isinstance(label, Literal) or scanner.text.startswith("${", start):
        raise scanner.error("A block label is plain text, with no ${ } or %{ }.")
    return str(label.value)


def _one_line_body(scanner: Scanner) -> Body:
    if scanner.accept("}", False):
        return Body({}, [])
    start = scanner.position
    line = scanner.line_at(start)
    name = scanner.name('an argument or "}"')
    scanner.expect("=", "(a block on one line cannot hold another block)", False)
    attribute = Attribute(name, expression(scanner, False), line, start, scanner.position)
    scanner.expect("}", "(a block on one line holds one argument, and closes on that line)", False)
    return Body({name: attribute}, [])
