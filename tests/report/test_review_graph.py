from msgspec.structs import replace

from tests.impact.reviewing import review_of
from tests.platforms import block, chain, stack
from tfgate.impact.model import PlannedStage
from tfgate.report.review_graph import review_drawing


def edited_chain(sandbox):
    waiting = block("stack", "waits", 'path = "waits"', "needs = [stack.app]")
    chain(sandbox, waiting).write({"waits/main.tf": stack()}).commit()
    return review_of(
        sandbox.write(
            {"database/main.tf": sandbox.read("database/main.tf").replace("outputs.out", "outputs")}
        )
    )


def test_a_change_is_drawn_without_what_lies_above_it_or_only_waits(sandbox):
    drawing = review_drawing(edited_chain(sandbox))
    assert [box.id for box in drawing.boxes] == ["stack.database", "stack.app"]
    assert [(arrow.source, arrow.target) for arrow in drawing.arrows] == [("stack.database", "stack.app")]


def test_a_stack_that_plans_clean_is_not_said_to_change_resources(sandbox):
    plan = [
        PlannedStage(f"stack.{n}", "stack", "succeeded", "", (), (), (), False) for n in ("database", "app")
    ]
    drawing = review_drawing(replace(edited_chain(sandbox), plan=plan))
    assert drawing.boxes[-1].label == "stack.app\naffected\n(plans clean)"
