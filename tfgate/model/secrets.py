"""Masks the sensitive values that a run has learnt of."""

import json
import re
from collections.abc import Iterator
from decimal import Decimal

from msgspec.structs import replace

from tfgate.model.outcomes import Change, Outcome, Verdict

MASK = "***"
# Shorter values are masked only where they stand alone, or they would eat ordinary words.
_SHORT = 4
# A password or a token in a URL, which an engine quotes when it cannot reach a backend.
_IN_URL = re.compile(
    r"(://[^\s/:@]{0,200}:)[^\s/@]+(?=@)"
    r"""|([?&][\w-]{0,40}(?:token|key|secret|password|sig|signature)=)[^\s&"']+""",
    re.IGNORECASE,
)
_GO_ESCAPES = {ord(character): f"\\u{ord(character):04x}" for character in "<>&\u2028\u2029"}


class Secrets:
    def __init__(self) -> None:
        # Each spelling with its longest word, which a plain search finds however the text is wrapped.
        self._texts: dict[str, str] = {}

    def add(self, value: object) -> None:
        """Every string and long number inside the value. Safe from any thread."""
        spellings = (spelling for text in _texts(value) for spelling in _spellings(text))
        self._texts.update({spelling: max(spelling.split(), key=len) for spelling in spellings})

    def add_derived(self, value: object) -> None:
        """A value computed from a secret. Text that merely contains one is masked well enough already."""
        self.add([text for text in _texts(value) if self.mask(text) == text])

    def appear_in(self, value: object) -> bool:
        return any(self.mask(text) != text for text in _texts(value, keys=True))

    def mask(self, text: str) -> str:
        text = _IN_URL.sub(lambda found: (found[1] or found[2]) + MASK, text) if "://" in text else text
        present = [secret for secret, word in self._texts.copy().items() if word in text] if text else []
        present.sort(key=len, reverse=True)
        return re.sub("|".join(map(_pattern, present)), MASK, text) if present else text

    def mask_change(self, change: Change) -> Change:
        """An instance key can be a secret."""
        moved_from = change.previous_address and self.mask(change.previous_address)
        return replace(change, address=self.mask(change.address), previous_address=moved_from)

    def mask_verdict(self, verdict: Verdict) -> Verdict:
        return replace(verdict, message=self.mask(verdict.message), address=self.mask(verdict.address))

    def mask_outcome(self, outcome: Outcome) -> Outcome:
        return replace(
            outcome,
            reason=self.mask(outcome.reason),
            changes=tuple(map(self.mask_change, outcome.changes)),
            drift=tuple(map(self.mask_change, outcome.drift)),
            verdicts=tuple(map(self.mask_verdict, outcome.verdicts)),
            waits_for=tuple(map(self.mask, outcome.waits_for)),
            evidence=tuple(map(self.mask, outcome.evidence)),
            error=self.mask(outcome.error),
        )


def _texts(value: object, keys: bool = False) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, int | Decimal) and not isinstance(value, bool):
        if len(str(value)) >= _SHORT:
            yield str(value)
    elif isinstance(value, dict):
        yield from _texts([*value.values(), *(value if keys else ())], keys)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _texts(item, keys)


def _spellings(text: str) -> Iterator[str]:
    """As it is, as it looks between quotes, and line by line, since engines indent long values."""
    if text.strip():
        yield text.strip()
        yield json.dumps(text.strip(), ensure_ascii=False)[1:-1]
        yield json.dumps(text.strip())[1:-1]
        yield json.dumps(text.strip(), ensure_ascii=False)[1:-1].translate(_GO_ESCAPES)
        yield from (line.strip() for line in text.splitlines() if len(line.strip()) >= 2 * _SHORT)


def _pattern(text: str) -> str:
    # Engines wrap their messages at any space.
    pattern = r"\s+".join(map(re.escape, text.split()))
    return pattern if len(text) >= _SHORT else rf"(?<!\w){pattern}(?!\w)"
