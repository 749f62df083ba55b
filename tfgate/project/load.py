"""A manifest together with what the code says about its stacks: what every command starts from."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from tfgate.audit.findings import Audit
from tfgate.files.cache import Cache
from tfgate.files.tree import Tree
from tfgate.model.diagnostics import Finding, InvalidInput, TfgateError
from tfgate.model.platform import MANIFEST, Edge, Platform
from tfgate.platform.discovered.roots import configuration_files, only_tofu_can_read, outlines, root_modules
from tfgate.platform.manifest.cached import may_hold_secrets, remembered_platform
from tfgate.platform.variables import Variables
from tfgate.terraform.formats.addresses import StateAddress
from tfgate.terraform.formats.filenames import CONFIG_SUFFIXES, Flavour
from tfgate.terraform.source.facts import Inspection, OutputFacts, Read, VariableFacts
from tfgate.terraform.source.inspector import Inspector

if TYPE_CHECKING:
    from tfgate.adopt.draft import Draft
    from tfgate.platform.manifest.load import Manifest

_EXCERPT_COLUMNS = 160
_SEVERITIES = {"error": 0, "warning": 1, "note": 2}


@dataclass
class StackFacts:
    address: StateAddress
    # The type of the backend or cloud block; None when there is no block.
    backend: str | None
    # The settings of a local backend block.
    local_settings: Mapping[str, str]
    # The root, then its local modules.
    folders: tuple[str, ...]
    variables: Mapping[str, VariableFacts]
    outputs: Mapping[str, OutputFacts]
    has_remote_modules: bool
    # Any beyond the engine's built-in one. True when that is not known.
    has_providers: bool
    # Whether it configures OpenTofu's state encryption.
    has_encryption: bool
    reads: tuple[Read, ...]


@dataclass
class Project:
    tree: Tree
    platform: Platform
    # After allow blocks; errors first.
    findings: tuple[Finding, ...]
    # Set when there is no manifest on disk, and the platform is the one that `init` would write.
    draft: "Draft | None"
    inspector: Inspector
    _audit: Audit
    _inspections: Mapping[str, Inspection]
    _manifest: "Callable[[], Manifest]"
    _text: bytes

    @property
    def manifest(self) -> "Manifest":
        return self._manifest()

    @property
    def flavour(self) -> Flavour:
        return self.inspector.flavour

    @property
    def edges(self) -> tuple[Edge, ...]:
        """The declared edges with the state reads that explain them, and the reads that have no edge."""
        return self._audit.edges

    @property
    def missing_edges(self) -> list[tuple[str, str]]:
        """Each (writer, reader) for which an item in `needs` would mend an undeclared read."""
        return self._audit.missing_edges

    @cached_property
    def stacks(self) -> Mapping[str, StackFacts]:
        return {
            stage.id: StackFacts(
                address=found.address,
                backend=found.backend,
                local_settings=found.local_settings,
                folders=found.folders,
                variables=found.variables,
                outputs=found.outputs,
                has_remote_modules=found.has_remote_modules,
                has_providers=found.has_providers,
                has_encryption=found.has_encryption,
                reads=self._audit.reads[stage.id],
            )
            for stage in self.platform.stages.values()
            if stage.stack and (found := self._inspections[stage.id])
        }


def engine_flavour(engine: str | None, environ: Mapping[str, str]) -> Flavour:
    """Which files the engine would read. `engine` is the manifest's setting. No engine is started."""
    named = environ.get("TFGATE_ENGINE") or engine
    if named:
        return "tofu" if "tofu" in os.path.basename(named) else "terraform"
    folders = environ.get("PATH", os.environ.get("PATH", "")).split(os.pathsep)
    return "terraform" if any(os.access(f"{folder}/terraform", os.X_OK) for folder in folders) else "tofu"


def load_project(tree: Tree, variables: Variables, other: Project | None = None) -> Project:
    """Raises InvalidInput only when the manifest gives no platform. All else is among the findings.

    `other` is another version of the project, with the same variables. Work that they share is done once.
    """
    peer = other.inspector if other else None
    store = peer.cache if peer else Cache(tree.root, "inspection")
    text, draft, inspector = tree.read(MANIFEST), None, None
    folders = None
    if text is None:
        from tfgate.adopt.draft import draft_manifest

        if MANIFEST in tree.entries("."):
            raise TfgateError(f"{MANIFEST} is a link to a file that does not exist.")
        folders = configuration_files(tree)
        flavour = engine_flavour("tofu" if only_tofu_can_read(folders) else None, variables.environ)
        inspector = Inspector(tree, flavour, variables.environ, store, peer)
        draft = draft_manifest(inspector, folders)
        text = draft.text.encode(errors="surrogateescape")
    manifest = cache(partial(_load_manifest, tree, variables, text))
    if other and other._text == text and not may_hold_secrets(text, variables):
        manifest = cache(other._manifest)
    try:
        platform = remembered_platform(store, text, variables, lambda: manifest().platform)
    except InvalidInput as error:
        raise InvalidInput(*with_excerpts(tree, error.findings)) from None
    settings = platform.settings
    if inspector is None or folders is None:
        inspector = Inspector(
            tree, engine_flavour(settings.engine, variables.environ), variables.environ, store, peer
        )
        folders = configuration_files(tree, settings.exclude)
    if may_hold_secrets(text, variables):
        inspector.conceal((stage.stack, stage.env) for stage in platform.stages.values() if stage.stack)
    inspections = {
        stage.id: inspector.inspect(stage.path or ".", stage.stack, stage.env)
        for stage in platform.stages.values()
        if stage.stack
    }
    others = outlines(
        inspector, folders, {folder for found in inspections.values() for folder in found.folders}
    )
    audit = Audit(platform, inspections)
    unmanaged = [] if draft else root_modules(tree, others, (found.file for found in inspections.values()))
    found = audit.findings(inspector, others, unmanaged, drafted=draft is not None)
    if draft:
        found = [_at_its_code(finding, inspections) for finding in found]
    findings = with_excerpts(tree, _merged(found))
    project = Project(tree, platform, findings, draft, inspector, audit, inspections, manifest, text)
    if variables.required:
        # A run lists these files again at each turn, and finds the work in the cache.
        for stage in platform.stages.values():
            if stage.stack:
                inspector.files(stage.path or ".", stage.stack, stage.env)
    store.save()
    return project


def _load_manifest(tree: Tree, variables: Variables, text: bytes) -> "Manifest":
    from tfgate.platform.manifest.load import load_manifest

    return load_manifest(tree, variables, text)


def _at_its_code(finding: Finding, inspections: Mapping[str, Inspection]) -> Finding:
    """A finding cannot point into a manifest that has not been written."""
    if finding.file != MANIFEST or not finding.stages:
        return finding
    return replace(
        finding, file=inspections[finding.stages[-1]].file, line=inspections[finding.stages[-1]].line
    )


def _merged(findings: Iterable[Finding]) -> list[Finding]:
    """A fault in code that several stacks use is one finding, which stops them all."""
    stages: dict[Finding, list[str]] = {}
    for finding in findings:
        stages.setdefault(replace(finding, stages=()), []).extend(finding.stages)
    merged = (replace(finding, stages=tuple(dict.fromkeys(names))) for finding, names in stages.items())
    return sorted(merged, key=lambda f: (_SEVERITIES[f.severity], f.file, f.line, f.code, f.message))


def with_excerpts(tree: Tree, findings: Iterable[Finding]) -> tuple[Finding, ...]:
    @cache
    def lines(file: str) -> list[bytes]:
        # Files of values hold secrets.
        if file != MANIFEST and not file.endswith(CONFIG_SUFFIXES):
            return []
        try:
            return (tree.read(file) or b"").split(b"\n")
        except TfgateError:
            return []

    def excerpt(finding: Finding) -> str:
        line = b"".join(lines(finding.file)[finding.line - 1 : finding.line])[: 8 * _EXCERPT_COLUMNS]
        text = re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", line.decode("utf-8-sig", "replace")).strip()
        return text if len(text) <= _EXCERPT_COLUMNS else text[: _EXCERPT_COLUMNS - 1] + "…"

    return tuple(replace(finding, excerpt=finding.excerpt or excerpt(finding)) for finding in findings)
