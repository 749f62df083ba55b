"""The entry point of the composite action, whose arguments come as one text that no shell may read."""

import os
import shlex
import sys

from tfgate.ci.job_output import set_output
from tfgate.cli.main import main


def run_action() -> None:
    token = os.environ.pop("TFGATE_ACTION_TOKEN", "")
    try:
        words = shlex.split(os.environ.pop("TFGATE_ACTION_ARGS", ""))
    except ValueError as error:
        print(f"Error: the input args cannot be split into words: {error}.", file=sys.stderr)
        sys.exit(2)
    command = words[2:] if words[:1] == ["-C"] else words
    if command[:2] in (["ci", "comment"], ["ci", "fetch-review"]):
        os.environ["GITHUB_TOKEN"] = token
    sys.argv[1:] = words
    try:
        main()
    except SystemExit as ending:
        set_output("exit-code", str(ending.code or 0), os.environ)
        raise


if __name__ == "__main__":
    run_action()
