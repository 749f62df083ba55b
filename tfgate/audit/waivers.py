"""Applies the manifest's allow blocks to what the audit found."""

from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct

from tfgate.audit.codes import CODES
from tfgate.model.diagnostics import Finding, did_you_mean
from tfgate.model.globs import matches
from tfgate.model.platform import MANIFEST, Allow

_NEVER = {
    "cycle": "A declared cycle cannot be waived: remove an edge, and allow the read that it stood for.",
    "shared-state": "Two stages that both run cannot share a state: give each its own.",
}


class StageFinding(Struct, frozen=True, gc=False):
    """A finding, with the parties that an allow block can name."""

    finding: Finding
    stage: str | None = None
    target: str | None = None
    waivable: bool = True
    # Either party can be named as the stage.
    mutual: bool = False


class Waivers:
    def __init__(self, allows: Sequence[Allow]) -> None:
        self._allows = allows
        self._used: set[Allow] = set()
        self._by_stage: dict[tuple[str, str | None], list[Allow]] = {}
        for allow in allows:
            for stage in allow.stages or (None,):
                self._by_stage.setdefault((allow.code, stage), []).append(allow)

    def waive(self, charge: StageFinding) -> bool:
        if not charge.waivable or not self._allows:
            return False
        code = charge.finding.code
        parties = [(charge.stage, charge.target), (charge.target, charge.stage)][: 1 + charge.mutual]
        found = [
            allow
            for stage, target in parties
            for named in {stage, None}
            for allow in self._by_stage.get((code, named), ())
            if (not allow.targets or target in allow.targets) and _covers_file(allow, charge.finding.file)
        ]
        self._used.update(found)
        return bool(found)

    def standing(self, charges: Iterable[StageFinding]) -> list[Finding]:
        """The findings that are not waived, and those about the allow blocks themselves."""
        findings = [charge.finding for charge in charges if not self.waive(charge)]
        about_allows = [StageFinding(finding) for finding in self._own_findings()]
        return findings + [charge.finding for charge in about_allows if not self.waive(charge)]

    def _own_findings(self) -> Iterator[Finding]:
        for allow in self._allows:
            if allow.code not in CODES:
                message = f"There is no finding {allow.code}.{did_you_mean(allow.code, CODES)}"
                yield Finding("unknown-name", "error", message, MANIFEST, allow.line, "Use a finding's code.")
            elif allow not in self._used and allow.code != "unused-allow":
                about = (
                    f" for {', '.join(allow.stages[:3] or allow.paths)}"
                    if allow.stages or allow.paths
                    else ""
                )
                message = f'allow "{allow.code}"{about} waives nothing.'
                remedy = _NEVER.get(allow.code, "Remove the block.")
                yield Finding("unused-allow", "warning", message, MANIFEST, allow.line, remedy)


def _covers_file(allow: Allow, file: str) -> bool:
    patterns = (path.removeprefix("./").rstrip("/") for path in allow.paths)
    return not allow.paths or any(p == "." or matches(p, file) or matches(f"{p}/*", file) for p in patterns)
