"""Whether a unit's plan was made from a mock output. A plan does not say, so its variables are compared."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress

from tfgate.hcl.convert import from_json, from_python, to_json
from tfgate.model.diagnostics import InvalidInput
from tfgate.model.outcomes import Verdict
from tfgate.model.values import BadValue, Namespace, Unknown, Value, is_known
from tfgate.platform.terragrunt.config import OTHERS
from tfgate.platform.terragrunt.reader import Reader
from tfgate.platform.terragrunt.units import Dependency, Unit, Use
from tfgate.terraform.formats.plans import Plan
from tfgate.terraform.formats.texts import could_equal, text_of
from tfgate.terraform.source.root import Lazy

Outputs = Mapping[str, Value]


def prior_outputs(plan: Plan) -> dict[str, Value]:
    """The outputs that the state had when the plan was made."""
    found = ((change.name, change.difference.before) for change in plan.outputs)
    return {name: from_python(value) for name, value in found if value is not None}


def mock_verdicts(
    reader: Reader, unit: Unit, variables: Mapping[str, object], real: Callable[[Dependency], Outputs | None]
) -> Iterator[tuple[Dependency, Verdict]]:
    """`real` gives the outputs in a dependency's state, or None where no plan shows them."""
    planned = {name: from_python(value) for name, value in variables.items()}
    with_mocks = [dependency for dependency in unit.dependencies if dependency.mocks]
    given = reader.mocks(unit.origin) if with_mocks else {}
    mocks = {name: found for name, found in given.items() if isinstance(found, dict)}

    def inputs(outputs: Mapping[str, Outputs]) -> dict[str, Value]:
        with suppress(InvalidInput):
            config = reader.with_outputs(unit.origin, {name: _only(known) for name, known in outputs.items()})
            return {name: item.value for name, item in config.inputs.items() if name != OTHERS}
        return {}

    blind, mocked = inputs({}), inputs(mocks)
    for dependency in with_mocks:
        state = real(dependency) if dependency.reads_state else {}
        assert dependency.mocks
        if dependency.enabled and dependency.mocks.commands and not dependency.mocks.allow("plan"):
            continue
        for output, mock in mocks.get(dependency.name, {OTHERS: Unknown()}).items():
            uses = [use for use in dependency.uses if output == OTHERS or use.output in (output, None)]
            names = _variables(uses, blind | mocked, planned)
            is_elsewhere = any(not use.via.startswith("inputs") for use in uses)
            if not (names or is_elsewhere):
                continue
            alone = inputs({dependency.name: {output: mock}})
            if all(use.via == "inputs" for use in uses):
                # The expression does not say which inputs take it, so only those count that it changes.
                names = [
                    n
                    for n in names
                    if repr(blind.get(n)) not in (repr(alone.get(n)), repr(mocked.get(n)))
                    or (isinstance(alone.get(n), Unknown) and n in mocked and is_known(mocked[n]))
                ]
            fits = {name: _fits(alone.get(name, Unknown()), planned[name]) for name in names}
            # With the state's outputs at hand, Terragrunt's own rule says whether it took the mock.
            if state is not None and (not state or (dependency.mocks.merged and output not in state)):
                is_mock = is_elsewhere or any(fits.values())
            else:
                known = inputs({dependency.name: state}) if state else {}
                is_mock = any(
                    fits[name]
                    and _shows(mock, planned[name], blind.get(name), alone.get(name), mocked.get(name))
                    and not (state and output in state and _fits(known.get(name, Unknown()), planned[name]))
                    for name in names
                )
            if is_mock:
                what = "a mock output" if output == OTHERS else f"the mock output {output}"
                message = (
                    f'was made from {what} of the dependency "{dependency.name}" '
                    f"({dependency.file}:{dependency.line})"
                )
                yield dependency, Verdict("mock", False, f"the plan {message}")


def _only(known: Outputs) -> Value:
    return Lazy(lambda name: known.get(name, Unknown("another output")), known.keys)


def _variables(uses: list[Use], inputs: Outputs, planned: Outputs) -> list[str]:
    """Those of the plan that these uses may feed."""
    names = {use.via.removeprefix("inputs.") for use in uses if use.via.startswith("inputs.")}
    if any(use.via == "inputs" for use in uses):
        names.update(inputs)
    return sorted(names & planned.keys())


def _shows(mock: Value, planned: Value, blind: Value, alone: Value, mocked: Value) -> bool:
    """Whether a variable that could come from the mock also has a trace of it.

    The last three are its input with no outputs known, with this mock alone, and with every mock.
    """
    if is_known(blind) and blind is not None:
        return False
    if repr(alone) != repr(blind) and not (isinstance(alone, Unknown) and not alone.pieces):
        return True
    if mocked is not None and is_known(mocked) and _fits(mocked, planned):
        return True
    text = to_json(planned)
    return any(len(leaf) > 5 and to_json(leaf)[1:-1] in text for leaf in _leaves(mock))


def _leaves(value: Value) -> Iterator[str]:
    if isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    elif isinstance(value, str):
        yield value


def _fits(expected: Value, planned: Value) -> bool:
    """Whether an input could have become this variable, which the engine may have converted to its type."""
    if isinstance(expected, Namespace) or (isinstance(expected, Unknown) and not expected.pieces):
        return True
    if isinstance(expected, list | dict) != isinstance(planned, list | dict):
        # A collection travels as JSON text.
        with suppress(BadValue):
            if isinstance(planned, str):
                return isinstance(parsed := from_json(planned), list | dict) and _fits(expected, parsed)
            if isinstance(expected, str):
                return isinstance(parsed := from_json(expected), list | dict) and _fits(parsed, planned)
        return isinstance(expected, Unknown)
    if isinstance(expected, dict) and isinstance(planned, dict):
        # An object type drops other attributes, and fills in optional ones.
        shared = [key for key in expected if key in planned and expected[key] is not None]
        return bool(shared or not planned) and all(_fits(expected[key], planned[key]) for key in shared)
    if isinstance(expected, list) and isinstance(planned, list):
        if len(expected) == len(planned) and all(map(_fits, expected, planned)):
            return True
        # A set loses its order and its repeats.
        return len(planned) <= len(expected) <= 1000 and all(
            any(_fits(item, other) for other in planned) for item in expected
        )
    if isinstance(expected, list | dict) or expected is None or planned is None:
        return expected is None
    return could_equal(text_of(expected), text_of(planned))
