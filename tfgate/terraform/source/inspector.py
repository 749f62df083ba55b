"""Inspects root modules through the cache. The parser and evaluator load only on a miss."""

import contextlib
import os
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache as cache_calls
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

from tfgate.files.cache import Cache, Observation, fingerprint
from tfgate.files.tree import RunTree, Tree, join
from tfgate.model.diagnostics import TfgateError
from tfgate.model.platform import Stack
from tfgate.model.values import Unknown, Value
from tfgate.terraform.formats.filenames import Flavour, automatic_var_names, config_names, is_state_file
from tfgate.terraform.formats.texts import ANYTHING, could_equal
from tfgate.terraform.source.facts import Addresses, FileInputs, FolderSummary, StackFacts

if TYPE_CHECKING:
    from tfgate.terraform.source.arguments import RootArguments
    from tfgate.terraform.source.closure import Closures
    from tfgate.terraform.source.module_graphs import ModuleGraphs
    from tfgate.terraform.source.modules import ModuleReader

T = TypeVar("T")
Environment = Mapping[str, Value] | Unknown

# What an engine or a person leaves beside the code while running it.
_LEFTOVER = re.compile(r"(^|/)(\.terraform\.lock\.hcl|crash\.log)$|\.tfplan$")


class TrackedReads(Mapping[str, str]):
    """The way to files and to the ambient environment for work that is cached. It notes what is asked."""

    def __init__(self, inspector: "Inspector") -> None:
        self.inspector = inspector
        self.tree = inspector.tree
        self._asked: dict[tuple[str, str], None] = {}
        self.saw_secret = False
        self._followed_link = False

    def saw_module(self, folder: str) -> None:
        self._asked["module", folder] = None

    def read(self, path: str) -> bytes | None:
        self._asked["file", path] = None
        return self.tree.read(path)

    def files_under(self, folder: str) -> list[str]:
        self._asked["listing", folder] = None
        return self.tree.files_reached(folder, ignored=True)

    def real(self, path: str) -> str:
        """Where a path of local state leads, which can be outside the repository."""
        found = os.path.realpath(path)
        self._followed_link |= found != os.path.normpath(path)
        return found

    def __getitem__(self, name: str) -> str:
        self._asked["environ", name] = None
        self.saw_secret |= name in self.inspector.environ
        return self.inspector.environ[name]

    def __iter__(self) -> Iterator[str]:
        raise TypeError("Ask for each variable by name, so that the cache can depend on it.")

    def __len__(self) -> int:
        return len(self.inspector.environ)

    def allows_keeping(self, result: object) -> bool:
        """Code can try a secret as the name of a file, as in `try(file(var.key), var.key)`."""
        if self._followed_link or not self.saw_secret:
            return not self._followed_link
        files = (subject for kind, subject in self._asked if kind == "file")
        return not isinstance(result, FileInputs) and all(
            self.inspector.answer("kind", file) == "file" for file in files
        )

    def observations(self) -> tuple[Observation, ...]:
        return tuple((kind, subject, self.inspector.answer(kind, subject)) for kind, subject in self._asked)


class Inspector:
    def __init__(
        self,
        tree: Tree,
        flavour: Flavour,
        environ: Mapping[str, str],
        cache: Cache,
        other: "Inspector | None" = None,
    ) -> None:
        """`other` inspects another version, so that a file which both have is parsed once."""
        self._other = other
        self.tree = tree
        self.flavour: Flavour = flavour
        self.environ = environ
        self.cache = cache
        self._answers: dict[tuple[str, str], str] = {}
        self._lock = threading.RLock()
        self._disguise = ""
        self._disguised = cache_calls(cache.disguise)

    def reread(self) -> "Inspector":
        """One that sees the disk as it is now, and shares all the work on files that are still the same."""
        fresh = Inspector(RunTree(self.tree.root), self.flavour, self.environ, self.cache, self)
        fresh._lock, fresh._disguise, fresh._disguised = self._lock, self._disguise, self._disguised
        return fresh

    def conceal(self, arguments: Iterable[tuple[Stack, Environment]]) -> None:
        """Keep these out of the cache. One slow digest of them all goes into the key of each."""
        if secrets := [pair for pair in arguments if _passes_values(*pair)]:
            self._disguise = self.cache.disguise(secrets)

    @cached_property
    def reader(self) -> "ModuleReader":
        from tfgate.terraform.source.modules import ModuleReader

        reader = ModuleReader(self.tree, self.flavour)
        if self._other:
            reader.borrow(self._other.reader)
        return reader

    @cached_property
    def closures(self) -> "Closures":
        from tfgate.terraform.source.closure import Closures

        return Closures(self.reader)

    @cached_property
    def module_graphs(self) -> "ModuleGraphs":
        from tfgate.terraform.source.module_graphs import ModuleGraphs

        return ModuleGraphs(self.reader)

    def outline(self, folder: str) -> FolderSummary:
        def work(tracked: TrackedReads) -> FolderSummary:
            from tfgate.terraform.source.stacks import outline

            return outline(tracked, folder)

        return self._cached(FolderSummary, folder, work)

    def addresses(self, folder: str) -> Addresses:
        def work(tracked: TrackedReads) -> Addresses:
            from tfgate.terraform.source.stacks import addresses

            return addresses(tracked, folder)

        return self._cached(Addresses, folder, work)

    def inspect(self, folder: str, stack: Stack, env: Environment) -> StackFacts:
        def work(tracked: TrackedReads) -> StackFacts:
            from tfgate.terraform.source.stacks import inspect_stack

            return inspect_stack(tracked, folder, stack, env)

        return self._cached(StackFacts, (folder, stack, env), work, _passes_values(stack, env))

    def files(self, folder: str, stack: Stack, env: Environment) -> tuple[str, ...]:
        """Every file that the stack's plan depends on."""

        def work(tracked: TrackedReads) -> FileInputs:
            from tfgate.terraform.source.inputs import file_inputs

            return file_inputs(tracked, folder, stack, env)

        inputs = self._cached(FileInputs, (folder, stack, env), work, _passes_values(stack, env))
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

    @contextlib.contextmanager
    def root_arguments(self, folder: str, stack: Stack, env: Environment) -> Iterator["RootArguments"]:
        """For questions whose answers must not be cached, such as the values of secrets."""
        from tfgate.terraform.source.arguments import RootArguments

        with self._lock:
            yield RootArguments(TrackedReads(self), self.reader.read(folder), stack, env)

    def _cached(
        self, shape: type[T], subject: object, work: Callable[[TrackedReads], T], has_values: bool = False
    ) -> T:
        disguise = self._disguise if has_values else ""
        key = fingerprint((shape.__name__, self.flavour, subject, disguise))
        with self._lock:
            result = self.cache.get(key, shape, self.answer)
            if result is None:
                tracked = TrackedReads(self)
                tracked.saw_secret = bool(disguise)
                result = work(tracked)
                if tracked.allows_keeping(result):
                    self.cache.put(key, result, tracked.observations())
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
        return self._disguised(self.environ[subject]) if subject in self.environ else ""


def _passes_values(stack: Stack, env: Environment) -> bool:
    return bool(stack.inputs or stack.backend_config or env)
