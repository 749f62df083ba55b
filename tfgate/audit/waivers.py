"""Applies the manifest's allow blocks to what the audit found."""

from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from tfgate.audit.codes import CODES
from tfgate.model.diagnostics import Finding, did_you_mean
from tfgate.model.globs import matches
from tfgate.model.graphs import grouped
from tfgate.model.platform import Allow

_NEVER_WAIVED = {
    "cycle": "A declared cycle cannot be waived: remove an edge, and allow the read that it stood for.",
    "shared-state": "Two stages that both run cannot share a state: give each its own.",
}
# Only a comparison or a plan gives broken-lookup, so a plain check cannot tell that its waiver is idle.
_NEVER_UNUSED = ("unused-allow", "broken-lookup")


class StageFinding(Struct, frozen=True, gc=False):
    """A finding, with the `stage` and the `target` by which an allow block can name it."""

    finding: Finding
    stage: str | None = None
    target: str | None = None
    waivable: bool = True
    # An allow block can name the two in either order.
    mutual: bool = False


def about(stage: str, finding: Finding, target: str | None = None) -> StageFinding:
    """For a finding that concerns one stage."""
    return StageFinding(replace(finding, stages=(stage,)), stage, target)


class Waivers:
    def __init__(self, allows: Sequence[Allow]) -> None:
        self._allows = allows
        self._used: set[Allow] = set()
        self._by_stage = grouped(((a.code, stage), a) for a in allows for stage in a.stages or (None,))

    def waive(self, found: StageFinding) -> bool:
        if not found.waivable or not self._allows:
            return False
        pairs = [(found.stage, found.target), (found.target, found.stage)][: 1 + found.mutual]
        allows = [
            allow
            for stage, target in pairs
            for named in {stage, None}
            for allow in self._by_stage.get((found.finding.code, named), ())
            if (not allow.targets or target in allow.targets) and _covers_file(allow, found.finding.file)
        ]
        self._used.update(allows)
        return bool(allows)

    def remaining(self, findings: Iterable[StageFinding]) -> list[Finding]:
        """The findings that are not waived, and those about the allow blocks themselves."""
        kept = [found.finding for found in findings if not self.waive(found)]
        return kept + [found for found in list(self._own_findings()) if not self.waive(StageFinding(found))]

    def _own_findings(self) -> Iterator[Finding]:
        for allow in self._allows:
            place = allow.file, allow.line
            if allow.code not in CODES:
                message = f"There is no finding {allow.code}.{did_you_mean(allow.code, CODES)}"
                yield Finding("unknown-name", "error", message, *place, "Use a finding's code.")
            elif allow not in self._used and allow.code not in _NEVER_UNUSED:
                scope = ", ".join(allow.stages[:3] or allow.paths)
                message = f'allow "{allow.code}"{scope and f" for {scope}"} waives nothing.'
                remedy = _NEVER_WAIVED.get(allow.code, "Remove the block.")
                yield Finding("unused-allow", "warning", message, *place, remedy)


def _covers_file(allow: Allow, file: str) -> bool:
    patterns = (path.removeprefix("./").rstrip("/") for path in allow.paths)
    return not allow.paths or any(p == "." or matches(p, file) or matches(f"{p}/*", file) for p in patterns)
