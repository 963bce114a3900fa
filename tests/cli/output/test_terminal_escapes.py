"""Nothing that one user wrote can act on another's terminal."""

import unicodedata

import pytest

from support.jobs import ONE_CPU

SEQUENCES = ["\033[2J", "\033]0;title\007", "\x9b31m", "\r", "\x7f", "\u202e"]


def acts(text):
    return [sign for sign in text if sign != "\n" and unicodedata.category(sign) in ("Cc", "Cf")]


@pytest.mark.parametrize("sequence", [*SEQUENCES, "\n"])
def test_a_name_with_a_control_sequence_is_refused_and_shown_as_text(berth, sequence):
    name = f"a{sequence}b"
    assert not acts(berth.error("alloc", "--name", name))
    assert not acts(berth.error("run", "--name", name, "--", "true"))
    assert not acts(berth.error("topo", "--machine", {"name": name, "numa": [{"cores": 1, "memory": "1G"}]}))
    for command in ("release", "cancel", "list"):
        done = berth.run(command, name, status=None)
        assert "a\\x" in done.stdout + done.stderr
        assert not acts(done.stdout + done.stderr)


def test_a_jobs_command_stays_text_in_every_report(berth, either_way):
    word = "<b>" + "".join(SEQUENCES)
    reports = ["list", "list job", "list --json", "topo", "topo --format svg", "topo --format html", "audit", "metrics"]
    script = "".join(f'"$1" {report};' for report in reports) + "true"
    shown = berth.run("run", "--name", "job", *ONE_CPU, "--", "sh", "-c", script, word, *berth.command(), text=False)
    history = berth.run("history", text=False).stdout + berth.run("history", "--json", text=False).stdout
    for text in (shown.stdout.decode(), history.decode()):
        assert "<b>\\\\x1b[2J" in text
        assert not acts(text)
