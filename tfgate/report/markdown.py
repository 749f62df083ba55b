"""A document as Markdown for a pull request or a job summary."""

import re
from collections.abc import Sequence
from itertools import accumulate, groupby
from urllib.parse import quote

from msgspec.structs import replace

from tfgate.model.wording import RISKS
from tfgate.report.document import Document, Item, Section, shortened
from tfgate.report.text import printable

# Every review starts with this. A project in a subfolder adds a second comment straight after it.
MARKER = "<!-- tfgate-review -->"
# GitHub refuses a comment of more than 65,536 characters.
MAX_BYTES = 65_000
MIN_BYTES = 1_000

_ICONS = {"high": "🔴", "medium": "🟠", "low": "🔵", "none": "🟢"}
_MAX_DETAILS = 25
_MAX_LINE = 2_000
_WORD = re.compile(r"(\(?)(.*?)([,.;:?)]{0,2})")
_HARMLESS = re.compile(r"[^\W\d_]+(?:['-][^\W\d_]+)*|\d[\d,]{0,5}(?:\.\ds|m\d\ds)?|[→…]|")


def marker(project: str) -> str:
    """The first line of the review of the project in this folder of its repository."""
    if project == ".":
        return MARKER
    return f"{MARKER}<!-- project {quote(project, errors='replace').replace('-', '%2D')} -->"


def code(text: str) -> str:
    """Hosts make no link, mention or emoji inside code."""
    if re.search(r"[`|\\<]", text):
        return "<code>" + re.sub(r"[^\w .]|_", lambda found: f"&#{ord(found[0])};", text) + "</code>"
    return f"`{text}`"


def pieces(text: str) -> list[tuple[str, bool]]:
    """The text in parts, each with whether it is anything other than ordinary words."""
    parts: list[tuple[str, bool]] = []
    line = " ".join(text[:_MAX_LINE].split()) + "…" * (len(text) > _MAX_LINE)
    for word in printable(line, one_line=True).split(" "):
        found = _WORD.fullmatch(word)
        assert found
        is_code = not _HARMLESS.fullmatch(found[2])
        if parts:
            parts.append((" ", is_code and parts[-1][1] and not found[1]))
        parts += filter(lambda part: part[0], [(found[1], False), (found[2], is_code), (found[3], False)])
    return [("".join(p for p, _ in run), is_code) for is_code, run in groupby(parts, lambda part: part[1])]


def prose(text: str) -> str:
    """One line that shows `text` as it is."""
    line = "".join(code(part) if is_code else part for part, is_code in pieces(text))
    # A number at the start would open a list.
    return re.sub(r"^(\d+)([.)])(?= |$)", r"\1\\\2", line)


def to_markdown(
    document: Document, max_bytes: int = MAX_BYTES, first_line: str = "", diagram: str = ""
) -> str:
    """To fit, it drops whole sections, the least risky first. Unfolded ones are shortened first."""
    top = f"{first_line}\n" * bool(first_line) + f"### {_ICONS[document.risk]} {prose(document.title)}\n\n"
    verdict = document.verdict
    while _size(head := f"{top}**{document.label}:** {prose(verdict)}\n") > max_bytes // 2 and verdict[2:]:
        verdict = verdict[: len(verdict) * 3 // 4 - 1] + "…"
    sections = dict(enumerate(document.sections))
    blocks = {index: _section(section, max_bytes) for index, section in sections.items()}
    names = {index: section.heading for index, section in sections.items()}
    urgent = [index for index, section in sections.items() if section.is_open]
    order = [*urgent, *(index for index in sections if index not in urgent)]
    droppable = sorted(order[len(urgent) :], key=lambda p: (-RISKS.index(sections[p].risk), -p))
    urgent.sort(key=lambda p: p > 0 and sections[p].risk != "high")
    if diagram:
        blocks[-1], names[-1] = _folded("Graph", f"```mermaid\n{diagram}```"), "the diagram"
        order.insert(sum(section.is_open for section in sections.values()), -1)
        droppable.insert(sum(sections[p].risk != "medium" for p in droppable), -1)
    context = f"<sub>{prose(document.context)}</sub>\n"

    def page(dropped: Sequence[int]) -> str:
        left_out = ", ".join(names[index] for index in order if index in dropped)
        note = f"Left out to fit {max_bytes:,} bytes: {left_out}. `--format html` and `json` have more.\n"
        kept = (blocks[index] for index in order if index not in dropped)
        return "\n".join([head, *kept, *[note] * bool(dropped), context])

    dropped: list[int] = []
    # Large sections lose their details before any is dropped, so that affected stages stay listed.
    for index in (p for p in droppable if p >= 0 and any(item.brief for item in sections[p].items)):
        if _size(page(dropped)) > max_bytes and _size(blocks[index]) > max_bytes // 3:
            note = f"{sections[index].note} Details are left out to fit."
            blocks[index] = _section(replace(sections[index].condensed(), note=note), max_bytes // 2)
    while _size(page(dropped)) > max_bytes and droppable:
        dropped.append(droppable.pop(0))
    room = max_bytes
    while _size(page(dropped)) > max_bytes and room > 100:
        room = room * 3 // 4
        blocks |= {index: _section(sections[index], room) for index in urgent}
    while _size(page(dropped)) > max_bytes and urgent:
        dropped.append(urgent.pop())
    # One large section may have pushed out small ones that fit after all.
    for index in dropped[::-1]:
        if _size(page(fewer := [other for other in dropped if other != index])) <= max_bytes:
            dropped = fewer
    return text if _size(text := page(dropped)) <= max_bytes else f"{head}\nAll else is left out to fit.\n"


def _size(text: str) -> int:
    return len(text.encode())


def _section(section: Section, room: int) -> str:
    """It stops at the first item past `room` bytes."""
    lines: list[str] = []
    for shown, item in enumerate(section.items):
        if room < 0:
            lines.append(f"- and {len(section.items) - shown:,} more, left out to fit")
            break
        lines.append(_item(item, room))
        room -= _size(lines[-1])
    # What is unfolded starts with its items, which are what the reader has come for.
    parts = ["\n".join(lines), *[prose(section.note)] * bool(section.note)]
    body = "\n\n".join(parts if section.unfolded else parts[::-1])
    return f"#### {section.heading}\n\n{body}\n" if section.is_open else _folded(section.heading, body)


def _folded(heading: str, body: str) -> str:
    return f"<details><summary>{heading}</summary>\n\n{body}\n\n</details>\n"


def _item(item: Item, room: int) -> str:
    details = (f"  - {prose(detail)}" for detail in shortened(item.details, _MAX_DETAILS))
    text = code(printable(item.text, one_line=True)) if item.verbatim else prose(item.text)
    return "\n".join([f"- {text}", *details, *(f"  {line}" for line in _block(item.lines, room))])


def _block(lines: Sequence[str], room: int) -> list[str]:
    """A fenced block that no line can end. A host colours the lines that start with + or -."""
    shown = [
        re.sub(r"^( +)([-+~#]) ", r"\2\1 ", printable(line[:_MAX_LINE], one_line=True)) for line in lines
    ]
    # One stack with a great many values leaves room for the others.
    fitting = sum(total < room // 2 for total in accumulate(_size(line) + 3 for line in shown))
    shown = [
        *shown[:fitting],
        *[f"# {len(shown) - fitting:,} more lines are left out to fit."] * (fitting < len(shown)),
    ]
    fence = "`" * max([3, *(len(run) + 1 for line in shown for run in re.findall("`+", line))])
    return [f"{fence}diff", *shown, fence] if shown else []
