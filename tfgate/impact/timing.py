"""The run order, and how long its longest chain took."""

from collections.abc import Mapping
from contextlib import closing
from pathlib import Path

from tfgate.files.home import HOME
from tfgate.impact.model import CriticalPath
from tfgate.model.diagnostics import TfgateError
from tfgate.model.documents import decode
from tfgate.model.graphs import Graph, critical_path


def recorded_durations(root: Path) -> dict[str, float]:
    """From the local store, which is never created or written. A store that cannot be read has none."""
    if not (root / HOME).is_dir() or not any((root / HOME).glob("*.sqlite")):
        return {}
    import sqlite3

    from tfgate.store.store import LOCAL_FILE

    file = root / HOME / LOCAL_FILE
    if file.resolve() != file or not file.is_file():
        return {}
    try:
        # Even a read-only connection would create the files of the write-ahead log.
        with closing(sqlite3.connect(f"{file.as_uri()}?immutable=1", uri=True)) as database:
            # A file that came with a commit could hold a view that never ends.
            database.set_progress_handler(lambda: 1, 100_000)
            row = database.execute("SELECT CAST(data AS BLOB) FROM record WHERE key = 'durations'").fetchone()
        return decode(row[0], dict[str, float], "durations") if row and row[0] else {}
    except (sqlite3.Error, TfgateError):
        return {}


def longest_chain(needs: Graph, durations: Mapping[str, float]) -> CriticalPath:
    # A stage with no record costs a little, so that with none at all the most stages win.
    stages = critical_path(needs, lambda stage: durations.get(stage, 0.001))
    times = [durations[stage] for stage in stages if stage in durations]
    return CriticalPath(stages, round(sum(times), 3) if times else None, len(stages) - len(times))
