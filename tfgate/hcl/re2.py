"""Regular expressions with RE2's syntax and its linear time.

Python's `re` can take exponential time on a pattern from a repository, and accepts patterns that the
engines refuse. So it only tests single characters here, and a search visits each state once.
"""

import re
import unicodedata
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from tfgate.hcl.limits import PastLimit, current
from tfgate.model.values import BadValue

MAX_REPEAT = 1000
MAX_INSTRUCTIONS = 100_000

# ("take", test), ("assert", test), ("save", slot), ("jump", offset) or ("fork", (preferred, other)).
# Offsets are relative, so that a fragment can be repeated.
_Instruction = tuple[str, Any]
_Test = Callable[[str], object]

_PERL = {"d": "0-9", "s": r"\t\n\f\r ", "w": "0-9A-Za-z_"}
_POSIX = {
    "alnum": "0-9A-Za-z",
    "alpha": "A-Za-z",
    "ascii": r"\x00-\x7f",
    "blank": r"\t ",
    "cntrl": r"\x00-\x1f\x7f",
    "digit": "0-9",
    "graph": "!-~",
    "lower": "a-z",
    "print": " -~",
    "punct": r"!-/:-@\[-`{-~",
    "space": r"\t-\r ",
    "upper": "A-Z",
    "word": "0-9A-Za-z_",
    "xdigit": "0-9A-Fa-f",
}
_CONTROLS = dict(zip("aftnrv", "\a\f\t\n\r\v", strict=True))
_ANCHORS = {"^": r"\A", "$": r"\Z", "\\A": r"\A", "\\z": r"\Z", "\\b": r"(?a)\b", "\\B": r"(?a)(?!\b)"}
_REPEATS = {"*": (0, None), "+": (1, None), "?": (0, 1)}


class Pattern(NamedTuple):
    program: list[_Instruction]
    # Each group's name, or "" for one that has none.
    groups: list[str]


def _refuse(reason: str) -> BadValue:
    return BadValue(f"The regular expression is not valid RE2: {reason}.")


class _Compiler:
    def __init__(self, text: str) -> None:
        self.text = text
        self.position = 0
        self.groups: list[str] = []
        self.flags: set[str] = set()

    def take(self, pattern: str) -> re.Match[str] | None:
        if found := re.compile(pattern, re.DOTALL).match(self.text, self.position):
            self.position = found.end()
        return found

    def alternatives(self) -> list[_Instruction]:
        options = [self.sequence()]
        while self.take(r"\|"):
            options.append(self.sequence())
        code: list[_Instruction] = []
        size = _checked(sum(map(len, options)) + 2 * (len(options) - 1))
        for option in options[:-1]:
            code += [("fork", (1, len(option) + 2)), *option]
            code.append(("jump", size - len(code)))
        return code + options[-1]

    def sequence(self) -> list[_Instruction]:
        code: list[_Instruction] = []
        last: int | None = None
        while self.text[self.position : self.position + 1] not in "|)":
            if found := self.take(r"(?:([*+?])|\{([0-9]{1,8})(,?)([0-9]{0,8})\})(\??)"):
                if last is None:
                    raise _refuse("a repetition has nothing to repeat")
                code[last:], last = self.repeated(code[last:], found), None
            elif found := self.take(r"\(\?([imsU]*)(?:-([imsU]+))?\)"):
                self.set_flags(found)
            elif found := self.take(r"\\Q(.*?)(?:\\E|\Z)"):
                code += [self.taking([_between(c, c)]) for c in found[1]]
                last = len(code) - 1 if found[1] else last
            else:
                last = len(code)
                code += self.atom()
            _checked(len(code))
        return code

    def set_flags(self, found: re.Match[str]) -> None:
        self.flags = (self.flags | set(found[1])) - set(found[2] or "")

    def repeated(self, body: list[_Instruction], found: re.Match[str]) -> list[_Instruction]:
        if found[1]:
            least, most = _REPEATS[found[1]]
        else:
            least = int(found[2])
            most = int(found[4]) if found[4] else None if found[3] else least
        if max(least, most or 0) > MAX_REPEAT or (most is not None and most < least):
            raise _refuse("a repeat count is out of range")
        _checked((len(body) + 2) * max(least, most or 1))
        order = -1 if bool(found[5]) != ("U" in self.flags) else 1
        if most is None:
            loop = [*body, ("fork", (-len(body), 1)[::order])]
            return body * (least - 1) + loop if least else [("fork", (1, len(loop) + 1)[::order]), *loop]
        code = body * least
        for left in range(most - least, 0, -1):
            code += [("fork", (1, left * (len(body) + 1))[::order]), *body]
        return code

    def atom(self) -> list[_Instruction]:
        if self.take(r"\("):
            return self.group()
        if found := self.take(r"[$^]|\\[AzbB]"):
            by_line = "m" in self.flags and found[0] in "^$"
            return [("assert", re.compile(f"(?m){found[0]}" if by_line else _ANCHORS[found[0]]).match)]
        if self.take(r"\."):
            return [self.taking([] if "s" in self.flags else [_between("\n", "\n")], negated=True)]
        if found := self.take(r"\[(\^?)"):
            members = [self.member()]
            while not self.take(r"\]"):
                members.append(self.member())
            return [self.taking(members, negated=bool(found[1]))]
        return [self.taking([self.named_class() or _between(*[self.character()] * 2)])]

    def group(self) -> list[_Instruction]:
        outer, slot = self.flags, None
        if found := self.take(r"\?([imsU]*)(?:-([imsU]+))?:"):
            self.set_flags(found)
        elif found := self.take(r"\?P?<(\w+)>|(?!\?)"):
            self.groups.append(found[1] or "")
            slot = 2 * len(self.groups)
        else:
            raise _refuse("it has no lookahead, lookbehind or other (? forms")
        code = self.alternatives()
        if not self.take(r"\)"):
            raise _refuse("a ( is never closed")
        self.flags = outer
        return code if slot is None else [("save", slot), *code, ("save", slot + 1)]

    def member(self) -> _Test:
        if found := self.take(r"\[:(\^?)([a-z]+):\]"):
            if found[2] not in _POSIX:
                raise _refuse(f"there is no class {found[0]}")
            return re.compile(f"[{found[1]}{_POSIX[found[2]]}]").match
        if test := self.named_class():
            return test
        low = self.character()
        high = self.character() if self.take(r"-(?!\])") else low
        if high < low:
            raise _refuse("a range runs backwards")
        return _between(low, high)

    def named_class(self) -> _Test | None:
        if found := self.take(r"\\([dswDSW])"):
            return re.compile(f"[{'^' * found[1].isupper()}{_PERL[found[1].lower()]}]").match
        if found := self.take(r"\\([pP])(?:([CLMNPSZ])|\{(\^?)([CLMNPSZ][a-z]?)\})"):
            category, wanted = found[2] or found[4], (found[1] == "p") != bool(found[3])
            return lambda character: unicodedata.category(character).startswith(category) == wanted
        return None

    def character(self) -> str:
        if found := self.take(r"[^\\]|\\[ -/:-@\[-`{-~]"):
            return found[0][-1]
        if found := self.take(r"\\([aftnrv])"):
            return _CONTROLS[found[1]]
        if found := self.take(r"\\(?:x([0-9a-fA-F]{2})|x\{((?:10|0?[0-9a-fA-F])?[0-9a-fA-F]{1,4})\})"):
            return chr(int(found[1] or found[2], 16))
        if found := self.take(r"\\(0[0-7]{0,2}|[1-7][0-7]{1,2})"):
            return chr(int(found[1], 8))
        rest = self.text[self.position : self.position + 2]
        raise _refuse(f"{rest} is not a supported escape" if rest else "a [ is never closed")

    def taking(self, members: list[_Test], negated: bool = False) -> _Instruction:
        either_case = "i" in self.flags
        answers: dict[str, bool] = {}

        def test(character: str) -> bool:
            if character not in answers:
                current.budget.spend(len(members))
                forms = (character, character.lower()[0], character.upper()[0]) if either_case else character
                answers[character] = any(member(form) for member in members for form in forms) != negated
            return answers[character]

        return ("take", test)


def _between(low: str, high: str) -> _Test:
    return lambda character: low <= character <= high


def _checked(instructions: int) -> int:
    if instructions > MAX_INSTRUCTIONS:
        raise PastLimit("The regular expression is too large.")
    return instructions


@lru_cache(maxsize=128)
def compile_pattern(text: str) -> Pattern:
    _checked(len(text))
    compiler = _Compiler(text)
    code = compiler.alternatives()
    if compiler.position < len(text):
        raise _refuse("a ) closes nothing")
    current.budget.spend(len(code) + 8 * len(text))
    return Pattern([("save", 0), *code, ("save", 1), ("accept", None)], compiler.groups)


class Match(NamedTuple):
    start: int
    end: int
    # The whole match, then each group.
    texts: list[str | None]


def find_all(pattern: Pattern, text: str) -> Iterator[Match]:
    position, previous_end = 0, -1
    while slots := _search(pattern, text, position):
        start, end = slots[:2]
        # As in Go, an empty match right after another does not count.
        if end != previous_end:
            spans = zip(slots[::2], slots[1::2], strict=True)
            yield Match(start, end, [None if last < 0 else text[first:last] for first, last in spans])
        position, previous_end = end + (start == end), end


def _search(pattern: Pattern, text: str, begin: int) -> list[int] | None:
    """Backtracks in order of preference. A state that failed once would fail again, so it is skipped."""
    program, length, budget = pattern.program, len(text), current.budget
    slots = [-1] * (2 * len(pattern.groups) + 2)
    seen: set[int] = set()
    budget.spend(len(slots))
    for start in range(begin, length + 1):
        pending = [(0, start)]
        while pending:
            counter, position = pending.pop()
            if counter < 0:
                slots[~counter] = position
                continue
            while (state := position * len(program) + counter) not in seen:
                budget.spend(1)
                kind, argument = program[counter]
                if kind == "take":
                    if position == length or not argument(text[position]):
                        break
                    position += 1
                elif kind == "fork":
                    seen.add(state)
                    pending.append((counter + argument[1], position))
                    counter += argument[0] - 1
                elif kind == "jump":
                    counter += argument - 1
                elif kind == "save":
                    pending.append((~argument, slots[argument]))
                    slots[argument] = position
                elif kind == "accept":
                    return slots
                elif not argument(text, position):
                    break
                counter += 1
    return None
