"""Inspects root modules through the cache. The parser and evaluator load only on a miss."""

import contextlib
import re
import threading
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

from tfgate.files.cache import Cache, Observation, fingerprint
from tfgate.files.tree import Tree, join
from tfgate.model.diagnostics import TfgateError
from tfgate.model.platform import Stack
from tfgate.model.values import Unknown, Value
from tfgate.terraform.facts import FileInputs, Inspection, Outline
from tfgate.terraform.filenames import Flavour, automatic_var_names, config_names, is_state_file
from tfgate.terraform.texts import ANYTHING, could_equal

if TYPE_CHECKING:
    from tfgate.terraform.closure import Closures
    from tfgate.terraform.modules import ModuleReader
    from tfgate.terraform.outlines import Outlines

T = TypeVar("T")
Environment = Mapping[str, Value] | Unknown

# What an engine or a person leaves beside the code while running it.
_LEFTOVER = re.compile(r"(^|/)(\.terraform\.lock\.hcl|crash\.log)$|\.tfplan$")


class Witness(Mapping[str, str]):
    """The way to files and to the ambient environment for work that is cached. It notes what is asked."""

    def __init__(self, inspector: "Inspector") -> None:
        self.inspector = inspector
        self.tree = inspector.tree
        self._asked: dict[tuple[str, str], None] = {}

    def saw_module(self, folder: str) -> None:
        self._asked["module", folder] = None

    def read(self, path: str) -> bytes | None:
        self._asked["file", path] = None
        return self.tree.read(path)

    def files_under(self, folder: str) -> list[str]:
        self._asked["listing", folder] = None
        return self.tree.files_reached(folder, ignored=True)

    def __getitem__(self, name: str) -> str:
        self._asked["environ", name] = None
        return self.inspector.environ[name]

    def __iter__(self) -> Iterator[str]:
        raise TypeError("Ask for each variable by name, so that the cache can depend on it.")

    def __len__(self) -> int:
        return len(self.inspector.environ)

    def observations(self) -> tuple[Observation, ...]:
        return tuple((kind, subject, self.inspector.answer(kind, subject)) for kind, subject in self._asked)


class Inspector:
    def __init__(self, tree: Tree, flavour: Flavour, environ: Mapping[str, str], cache: Cache) -> None:
        self.tree = tree
        self.flavour: Flavour = flavour
        self.environ = environ
        self.cache = cache
        self._answers: dict[tuple[str, str], str] = {}
        self._lock = threading.RLock()

    @cached_property
    def reader(self) -> "ModuleReader":
        from tfgate.terraform.modules import ModuleReader

        return ModuleReader(self.tree, self.flavour)

    @cached_property
    def closures(self) -> "Closures":
        from tfgate.terraform.closure import Closures

        return Closures(self.reader)

    @cached_property
    def resource_outlines(self) -> "Outlines":
        from tfgate.terraform.outlines import Outlines

        return Outlines(self.reader)

    def outline(self, folder: str) -> Outline:
        def work(witness: Witness) -> Outline:
            from tfgate.terraform.stacks import outline

            return outline(witness, folder)

        return self._cached(Outline, folder, work)

    def inspect(self, folder: str, stack: Stack, env: Environment) -> Inspection:
        def work(witness: Witness) -> Inspection:
            from tfgate.terraform.stacks import inspect_stack

            return inspect_stack(witness, folder, stack, env)

        return self._cached(Inspection, (folder, stack, env), work)

    def files(self, folder: str, stack: Stack, env: Environment) -> tuple[str, ...]:
        """Every file that the stack's plan depends on."""

        def work(witness: Witness) -> FileInputs:
            from tfgate.terraform.inputs import file_inputs

            return file_inputs(witness, folder, stack, env)

        inputs = self._cached(FileInputs, (folder, stack, env), work)
        found: set[str] = set()
        searches = [(*pair, False) for pair in inputs.patterns]
        for start, pattern, ignored in [*searches, *((f, ANYTHING, True) for f in inputs.archived)]:
            with contextlib.suppress(TfgateError):
                # A name with no gap is seldom a file, and then there is no need to list its folder.
                if len(pattern) > 1 or self.tree.is_file(pattern[0]):
                    files = self.tree.files_reached(start, ignored)
                    found.update(f for f in files if could_equal(pattern, (f,)) and not _LEFTOVER.search(f))
        found = found.difference(inputs.written).union(inputs.files)
        return tuple(sorted(f for f in found if not is_state_file(f) and self.answer("kind", f) == "file"))

    def _cached(self, shape: type[T], subject: object, work: Callable[[Witness], T]) -> T:
        key = fingerprint((shape.__name__, self.flavour, subject))
        with self._lock:
            result = self.cache.get(key, shape, self.answer)
            if result is None:
                witness = Witness(self)
                result = work(witness)
                self.cache.put(key, result, witness.observations())
            return result

    def answer(self, kind: str, subject: str) -> str:
        found = self._answers.get((kind, subject))
        if found is None:
            try:
                found = self._look(kind, subject)
            except TfgateError as error:
                found = fingerprint(str(error))
            self._answers[kind, subject] = found
        return found

    def _look(self, kind: str, subject: str) -> str:
        tree = self.tree
        if kind == "module":
            names = tree.entries(subject)
            loaded = config_names(names, self.flavour) + automatic_var_names(names)
            contents = [(name, self.answer("file", join(subject, name))) for name in loaded]
            return fingerprint((tree.real(subject), tree.is_folder(subject), contents))
        if kind == "file":
            # Reading first makes this the digest of the very bytes that are parsed.
            return "" if tree.read(subject) is None else tree.digest(subject) or ""
        if kind == "kind":
            return "file" if tree.is_file(subject) else ""
        if kind == "listing":
            return fingerprint(tree.files_reached(subject, ignored=True))
        return fingerprint(self.environ.get(subject))
