"""At a terminal, offer to resume a failed run in place of starting its flow afresh."""

import sys
from itertools import islice

from engine.cli.client.api import Client, Script
from engine.cli.client.terminal import YELLOW, say
from engine.language.syntax.lexer import Source
from engine.language.syntax.splitter import split
from engine.model.errors import HeadraceError

#: Ticks that were skipped meanwhile are listed as runs too, and may hide the one that failed.
_RUNS_SEARCHED = 100


def offer_resume(client: Client, script: Script) -> Script:
    """Return the script to run. Only a lone `EXECUTE TASK t [AWAIT]` is ever changed."""
    if not (sys.stdin.isatty() and sys.stderr.isatty()):
        return script
    try:
        found = _executed_task(script.text)
        if found is None:
            return script
        task, end = found
        runs = client.rows(f"SHOW RUNS FOR {task} LIMIT {_RUNS_SEARCHED}")
    except HeadraceError:
        return script  # running it will say what is wrong
    last = next((run for run in runs if run["status"] != "SKIPPED"), None)
    if last is None or last["status"] not in ("FAILED", "CANCELLED"):
        return script
    say(f"The last run of {last['flow']} ({last['run_id']}) ended {last['status']}.", YELLOW)
    if not _agrees("Resume it where it stopped (RETRY LAST)? No starts afresh. [y/N] "):
        return script
    return script._replace(text=f"{script.text[:end]} RETRY LAST{script.text[end:]}")


def _executed_task(text: str) -> tuple[str, int] | None:
    """Return the task's name as it was typed, and the offset where it ends."""
    statements = list(islice(split(Source(text)), 2))
    if len(statements) != 1 or [token.word for token in statements[0][:2]] != ["EXECUTE", "TASK"]:
        return None
    name = statements[0][2:]
    if len(name) > 1 and name[-1].word == "AWAIT" and name[-2].word != ".":
        name.pop()
    if len(name) % 2 == 0 or any(dot.word != "." for dot in name[1::2]):
        return None
    return text[name[0].start : name[-1].end], name[-1].end


def _agrees(question: str) -> bool:
    while True:
        print(question, end="", file=sys.stderr, flush=True)
        line = sys.stdin.readline()
        if not line:  # Ctrl-D runs nothing, as Ctrl-C does
            raise KeyboardInterrupt
        if (answer := line.strip().lower()) in ("y", "yes", "n", "no", ""):
            return answer.startswith("y")
