"""Whatever a lock file, the engine's configuration or a command line holds, it is read or refused."""

import random
from contextlib import suppress

from tests.hcl.helpers import SCALE
from tests.hcl.test_fuzz import BITS
from tfgate.engine.cli_config import read_cli_config
from tfgate.engine.commands import engine_command
from tfgate.engine.packages import locked_in, package_path
from tfgate.model.diagnostics import WrongUsage
from tfgate.terraform.formats.versions import allows, rules_out

LOCK = '# note\nprovider "example.com/a/b" {\n  version = "1.2.3"\n  hashes = [\n    "h1:x=",\n  ]\n}\n'
CONFIG = 'credentials "h" { token = "t" }\nprovider_installation {\n filesystem_mirror { path = "m" }\n}\n'


def damaged(text, seed):
    rng = random.Random(seed)
    for _ in range(rng.randint(1, 3)):
        start = rng.randrange(len(text) + 1)
        text = text[:start] + rng.choice([*BITS, "/..", "/", "9" * 30]) + text[start + rng.randint(0, 4) :]
    return text


def test_a_damaged_lock_file_never_names_a_package_elsewhere(tmp_path):
    lock, found = tmp_path / ".terraform.lock.hcl", 0
    for seed in range(400 * SCALE):
        lock.write_text(damaged(LOCK, seed))
        for address, (version, _) in locked_in(tmp_path).items():
            assert package_path(tmp_path, address, version).resolve().parents[4] == tmp_path.resolve()
            found += 1
    assert found
    lock.write_bytes(b"\xef\xbb\xbf" + LOCK.replace("\n", "\r\n").encode())
    assert locked_in(tmp_path) == {"example.com/a/b": ("1.2.3", {"h1:x="})}


def test_a_damaged_configuration_is_carried_over_or_left_alone(tmp_path):
    for name, text in (("own.tfrc", CONFIG), ("own.tfrc.json", '{"credentials": {"h": {"token": "t"}}}')):
        found = []
        for seed in range(300 * SCALE):
            (tmp_path / name).write_text(damaged(text, seed))
            found.append(read_cli_config({"TF_CLI_CONFIG_FILE": name}, False, tmp_path))
        assert None in found and any(found)


def test_no_constraint_both_allows_a_version_and_rules_it_out():
    for seed in range(1000 * SCALE):
        constraint = damaged(">= 1.0, != 1.2.3, ~> 1.2", seed)
        assert not (allows(constraint, "1.2.3") and rules_out(constraint, "1.2.3"))


def test_no_spelling_of_a_command_gets_an_apply_through():
    for seed in range(1000 * SCALE):
        words = damaged(random.Random(seed).choice(["apply x", "state rm a.b", "destroy -x"]), seed).split(
            " "
        )
        with suppress(WrongUsage):
            command = engine_command(words, "s")
            assert command.name == "state rm" and command.writes_state
