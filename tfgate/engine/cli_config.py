"""The engine's own configuration files, such as `.terraformrc`."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from tfgate.hcl.parser import decode, parse_file
from tfgate.hcl.printing import quoted
from tfgate.hcl.syntax import Literal
from tfgate.model.diagnostics import TfgateError


class CliConfig(NamedTuple):
    # All but how providers are installed, as the text of one file. It can hold tokens.
    text: str
    # The folders of its filesystem mirrors, which no engine writes to.
    mirrors: tuple[Path, ...]


def read_cli_config(env: Mapping[str, str], is_tofu: bool, folder: Path) -> CliConfig | None:
    """None for one that cannot be carried over as it is, or that has overrides of its own."""
    parts: list[str] = []
    mirrors: list[Path] = []
    try:
        for file in filter(Path.is_file, _files(env, is_tofu, folder)):
            data = file.read_bytes()
            if b"dev_overrides" in data:
                return None
            if file.suffix == ".json":
                parts.append(_credentials(json.loads(data)))
                continue
            text = decode(data, file.name)
            for block in reversed(parse_file(data, file.name).blocks):
                if block.type == "provider_installation":
                    methods = (inner for inner in block.body.blocks if inner.type == "filesystem_mirror")
                    paths = (method.body.attributes["path"].expr for method in methods)
                    mirrors += (folder / str(path.value) for path in paths if isinstance(path, Literal))
                    text = text[: block.start] + text[block.end :]
            parts.append(text)
    except (OSError, ValueError, KeyError, TypeError, AttributeError, TfgateError):
        return None
    return CliConfig("\n".join(parts), tuple(mirror.resolve() for mirror in mirrors))


def _files(env: Mapping[str, str], is_tofu: bool, folder: Path) -> list[Path]:
    if named := env.get("TF_CLI_CONFIG_FILE") or env.get("TERRAFORM_CONFIG"):
        return [folder / named]
    home = Path(env.get("HOME") or Path.home())
    main, others = [home / ".terraformrc"], [home / ".terraform.d"]
    if is_tofu:
        own = [Path(env["XDG_CONFIG_HOME"], "opentofu")] if env.get("XDG_CONFIG_HOME") else []
        main, others = [home / ".tofurc", *main, *(place / "tofurc" for place in own)], others + own
    more = (path for place in list(filter(Path.is_dir, others))[:1] for path in sorted(place.iterdir()))
    return [
        *list(filter(Path.is_file, main))[:1],
        *(p for p in more if p.name.endswith((".tfrc", ".tfrc.json"))),
    ]


def _credentials(document: dict[str, dict[str, dict[str, str]]]) -> str:
    """What `login` writes."""
    if document.keys() - {"credentials"}:
        raise ValueError
    hosts = document.get("credentials", {}).items()
    return "".join(
        f"credentials {quoted(host)} {{ token = {quoted(own['token'])} }}\n" for host, own in hosts
    )
