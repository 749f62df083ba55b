"""The reading of one unit. What fails becomes an unknown and a finding, so that the rest is still read."""

from collections.abc import Iterable, Mapping
from contextlib import suppress

from msgspec.structs import replace

from tfgate.hcl.convert import resolved, to_json, to_string
from tfgate.hcl.evaluator import Scope, evaluate
from tfgate.hcl.limits import PastLimit, measure
from tfgate.hcl.syntax import Body, Expr, Literal, canonical
from tfgate.model.diagnostics import Finding, InvalidInput, Severity, TfgateError, invalid
from tfgate.model.digests import digest
from tfgate.model.secrets import is_credential_name
from tfgate.model.values import BadValue, Unknown, Value
from tfgate.platform.terragrunt.files import Files, Parsed
from tfgate.terraform.formats.filenames import CONFIG_SUFFIXES
from tfgate.terraform.source.codebase import TrackedReads
from tfgate.terraform.source.modules import unreadable
from tfgate.terraform.source.root import OutOfReach

_ENVIRONMENT = "get_env()"
_DEFAULT = "the default of get_env()"
_MISSING_FILE = "There is no file "


class Traced:
    """A value with its place and with what it was made from, so that an edit to an unknown one shows."""

    __slots__ = ("_digest", "expr", "file", "line", "used", "value")

    def __init__(
        self,
        value: Value,
        file: str,
        line: int,
        expr: Expr | None = None,
        used: "Iterable[Traced | str]" = (),
    ) -> None:
        self.value, self.file, self.line, self.expr, self.used = value, file, line, expr, tuple(used)
        self._digest = ""

    def digest(self) -> str:
        if not self._digest:
            size = measure(self.value)
            # Where the variable is set, the same expression may give another value.
            if size.unknown or size.lazy or self.rests_on_default():
                used = {item if isinstance(item, str) else item.digest() for item in self.used}
                known = None if size.unknown or size.lazy else to_json(self.value)
                self._digest = digest([self.expr and canonical(self.expr), sorted(used), known])
            else:
                self._digest = digest(to_json(self.value))
        return self._digest

    def rests_on_environment(self) -> bool:
        return self._rests_on(_ENVIRONMENT)

    def rests_on_default(self) -> bool:
        return self._rests_on(_DEFAULT)

    def _rests_on(self, mark: str) -> bool:
        pending, seen = [self], {id(self)}
        for item in pending:
            if mark in item.used:
                return True
            pending += (
                new := [used for used in item.used if isinstance(used, Traced) and id(used) not in seen]
            )
            seen.update(map(id, new))
        return False


class Reading:
    def __init__(
        self, tracked: TrackedReads, parsed: Parsed, folder: str, copies: Mapping[str, str] | None = None
    ) -> None:
        self.tracked, self.folder, self._parsed = tracked, folder, parsed
        self._copies = {} if copies is None else copies
        self.files = Files(tracked, self._copies)
        self.findings: dict[Finding, None] = {}
        self.configurations: dict[str, None] = {}
        # When false, an environment variable that is not set is unknown, whatever its default.
        self.takes_defaults = True
        self.took_default = False
        # What stands for the outputs of each dependency. They are unknown unless a caller sets them.
        self.outputs: Mapping[str, Value] = {}
        # What each expression under way has used, innermost last.
        self._traces: list[list[Traced | str]] = [[]]

    def report(
        self, code: str, severity: Severity, message: str, place: Traced | tuple[str, int], remedy: str = ""
    ) -> None:
        file, line = (place.file, place.line) if isinstance(place, Traced) else place
        self.findings[Finding(code, severity, message, file, line, remedy)] = None

    def uses(self, item: Traced | str) -> None:
        self._traces[-1].append(item)

    def body(self, path: str) -> Body | None:
        """None, with a finding, for a file that cannot be read."""
        file = self.files.stored(path)
        self.configurations[file] = None
        try:
            data = self.files.read(path)
            if data is None:
                raise TfgateError(f"{file} is a link to a file that does not exist.")
            return self._parsed.body(data, file)
        except InvalidInput as error:
            self.findings |= dict.fromkeys(error.findings)
        except TfgateError as error:
            self.findings[unreadable(str(error), file)] = None
        return None

    def content(self, path: str) -> bytes | None:
        try:
            data = self.files.read(path)
        except TfgateError as error:
            raise OutOfReach from error
        if data is not None:
            if path.endswith(CONFIG_SUFFIXES):
                self.configurations[self.files.stored(path)] = None
            self.uses(self.tracked.tree.digest(self.files.stored(path)) or "")
        return data

    def scripts(self, folder: str, command: Iterable[Value]) -> list[str]:
        """A digest of each file that a command in this folder names. Each counts as used."""
        # A word may be a secret, so these reads stay out of the cache.
        files, found = Files(TrackedReads(self.tracked.codebase), self._copies), []
        for word in (word for item in command if isinstance(item, str) for word in {item, *item.split()}):
            with suppress(OutOfReach, TfgateError):
                path = files.located(folder, word.strip("'\";"))
                if files.read(path) is not None:
                    found.append(self.tracked.tree.digest(files.stored(path)) or "")
                    self.uses(found[-1])
        return sorted(found)

    def get_env(self, *arguments: Value) -> Value:
        if len(arguments) not in (1, 2):
            raise BadValue("It takes a name, and at most one default.")
        if isinstance(arguments[0], Unknown):
            return Unknown(arguments[0].why)
        name = to_string(arguments[0])
        self.uses(_ENVIRONMENT)
        unknown = Unknown(f"the environment variable {name}")
        # No edge and no state's address rests on a credential, so it is never read.
        if is_credential_name(name):
            return unknown
        if (value := self.tracked.get(name)) is not None:
            return value.encode(errors="replace").decode()
        self.took_default |= len(arguments) == 2
        if len(arguments) == 1 or not self.takes_defaults:
            return unknown
        self.uses(_DEFAULT)
        return arguments[1] if isinstance(arguments[1], Unknown) else to_string(arguments[1])

    def evaluate(self, expr: Expr, scope: Scope, whole: bool = True) -> Traced:
        """Raises InvalidInput only past a limit. Unless it is `whole`, the value's attributes stay lazy."""
        if type(expr) is Literal:
            return Traced(expr.value, scope.file, expr.line, expr)
        used: list[Traced | str] = []
        self._traces.append(used)
        try:
            value = evaluate(expr, scope)
            value = resolved(value) if whole else value
        except OutOfReach:
            value = Unknown("a file outside the repository")
        except PastLimit as error:
            raise self._refused(invalid("limit", str(error), scope.file, expr.line)) from None
        except InvalidInput as error:
            fault = error.findings[0]
            if fault.code == "limit":
                raise self._refused(error) from None
            self.findings[_as_reported(fault)] = None
            value = Unknown(f"{fault.file}:{fault.line}")
        finally:
            self._traces.pop()
        return Traced(value, scope.file, expr.line, expr, used)

    def _refused(self, error: InvalidInput) -> InvalidInput:
        self._parsed.refused[error.findings[0].file] = error
        return error


def _as_reported(fault: Finding) -> Finding:
    """Terragrunt is the judge of its own expressions, and a file may exist only where it runs."""
    if fault.code == "syntax":
        return fault
    if _MISSING_FILE in fault.message:
        message = fault.message[fault.message.index(_MISSING_FILE) :]
        remedy = (
            "Correct the path, unless the file is made before Terragrunt runs. Its values count as unknown."
        )
        return Finding("missing-file", "warning", message, fault.file, fault.line, remedy)
    # Any other message can quote a value.
    message = fault.message if fault.code == "unknown-name" else "This expression has no valid value."
    remedy = "It counts as unknown. Run terragrunt hcl validate to see what Terragrunt makes of it."
    return replace(fault, severity="warning", message=message, remedy=remedy)
