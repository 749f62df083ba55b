"""The commands of checks and deploys: arguments, retries and outputs."""

import json

from tests.platforms import apply_blocks, block, lines, sh


def test_words_reach_a_command_as_they_are(sandbox):
    word = 'a b; $(touch pwned) `x` "é" *'
    sandbox.write({"sub dir/show.sh": '#!/bin/sh\nprintf %s "$1" > ../seen\n'})
    apply_blocks(sandbox, block("check", "c", f"run = {json.dumps(['./show.sh', word])}", 'dir = "sub dir"'))
    assert sandbox.read("seen") == word


def test_retries_share_one_key_and_only_the_last_attempt_publishes(sandbox):
    script = (
        "echo $TFGATE_ATTEMPT $TFGATE_IDEMPOTENCY_KEY $TFGATE_RUN_ID >> tries; "
        'echo x > $TFGATE_ARTIFACTS/try$TFGATE_ATTEMPT; echo "{\\"n\\": $TFGATE_ATTEMPT}" > $TFGATE_OUTPUT; '
        "[ $TFGATE_ATTEMPT = 3 ]"
    )
    result = apply_blocks(
        sandbox,
        block("deploy", "a", sh(script), "retries = 5", 'backoff = "10ms"'),
        block(
            "check",
            "b",
            sh("echo $N $(ls $A) > seen"),
            "env = { N = deploy.a.outputs.n, A = deploy.a.artifacts }",
        ),
    )
    tries = [line.split() for line in lines(sandbox, "tries")]
    assert [(t[0], t[2]) for t in tries] == [(str(n), result.json["run_id"]) for n in (1, 2, 3)]
    assert len({t[1] for t in tries}) == 1
    assert sandbox.read("seen") == "3 try3\n"


def test_only_a_clean_exit_with_good_outputs_is_success(sandbox):
    sandbox.write({"plain.sh": "echo", "crlf.sh": b"#!/bin/sh\r\ntrue\r\n"})
    result = apply_blocks(
        sandbox,
        block("check", "missing", 'run = ["no-such-program"]'),
        block("check", "plain", 'run = ["./plain.sh"]'),
        block("check", "crlf", 'run = ["./crlf.sh"]'),
        block("check", "list", sh("echo [1] > $TFGATE_OUTPUT")),
        block("check", "link", sh("ln -s /etc/passwd $TFGATE_ARTIFACTS/x")),
        block("check", "trap", sh("trap 'exit 0' TERM; sleep 30 & wait"), 'timeout = "300ms"'),
        block("check", "quiet", 'run = ["true"]'),
        block("check", "reader", 'run = ["echo", check.quiet.outputs.absent]'),
        code=1,
    )
    expected = {
        "missing": "No such file",
        "plain": "Make it executable",
        "crlf": "CRLF",
        "list": "one JSON object",
        "link": "not a plain file",
        "trap": "timed out",
        "reader": "check.quiet has no output absent",
    }
    for name, words in expected.items():
        stage = result.stages[f"check.{name}"]
        assert stage["status"] == "failed" and words in stage["reason"], stage


def test_when_can_use_outputs_and_a_skipped_gate_holds(sandbox):
    result = apply_blocks(
        sandbox,
        block("check", "a", sh("echo '{\"go\": false}' > $TFGATE_OUTPUT")),
        block("check", "gate", 'run = ["true"]', "when = check.a.outputs.go", "gates = [deploy.d]"),
        block("deploy", "d", sh("touch ran")),
        code=3,
    )
    assert result.statuses == {"check.a": "succeeded", "check.gate": "skipped", "deploy.d": "held"}
    assert not (sandbox.root / "ran").exists()
