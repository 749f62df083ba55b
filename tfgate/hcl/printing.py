"""Text as HCL writes it."""

import json
import re

# JSON has these and HCL does not.
_ESCAPES = {r"\b": r"\u0008", r"\f": r"\u000c"}


def quoted(text: str) -> str:
    """A string literal that holds exactly `text`."""
    escaped = re.sub(r"\\[\\bf]", lambda m: _ESCAPES.get(m[0], m[0]), json.dumps(text, ensure_ascii=False))
    return escaped.replace("${", "$${").replace("%{", "%%{")


def reference(stage: str) -> str:
    """A stage's id as an expression."""
    family, bracket, key = stage.partition("[")
    return f"{family}[{quoted(json.loads(key[:-1]))}]" if bracket else stage
