"""tfgate releases each stage of a platform only after its prerequisites have succeeded."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tfgate.model.outcomes import Outcome, Report
    from tfgate.scheduler.api import GraphError, run_stages

__all__ = ["GraphError", "Outcome", "Report", "run_stages"]
__version__ = "0.3.0"


def __getattr__(name: str) -> object:
    # Imported on first use, so that the pre-commit hook does not pay for the scheduler.
    if name in __all__:
        return getattr(import_module("tfgate.scheduler.api"), name)
    raise AttributeError(f"module 'tfgate' has no attribute {name!r}")
