"""Makes text from a repository, an engine or a command safe to show."""

import re

# Control characters but tab and line feed, marks that reorder text, and what UTF-8 or XML cannot hold.
_UNSAFE = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"


def printable(text: str, one_line: bool = False) -> str:
    """Text that no terminal or CI runner acts on, and that XML can hold. Each format adds its own quoting.

    `one_line` is for names and labels. It spells out line breaks and all invisible characters as escapes,
    so that different names look different.
    """
    if one_line and not text.isprintable():
        text = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    # Most text passes this test, which saves `check` the time to compile the pattern.
    if not text.replace("\n", "").isprintable():
        text = re.sub(_UNSAFE, "\ufffd", text)
    text = text.replace("##[", "## [")
    # A CI runner takes "##[" anywhere for a command, and "::" at the start of a line.
    return re.sub(r"(?m)^([^\S\n]*):(?=:)", r"\1: ", text) if "::" in text else text
