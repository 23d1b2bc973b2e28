"""The interactive shell of `headrace sql`."""

import os
import re
import sys
from contextlib import suppress
from pathlib import Path

from prompt_toolkit import PromptSession
from prompt_toolkit.auto_suggest import AutoSuggestFromHistory
from prompt_toolkit.completion import ThreadedCompleter
from prompt_toolkit.filters import is_searching
from prompt_toolkit.history import FileHistory, History, InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.lexers import PygmentsLexer
from prompt_toolkit.output import create_output
from prompt_toolkit.styles import Style

from engine.cli.arguments import FORMATS
from engine.cli.client.api import Client, Script
from engine.cli.client.output import Printer
from engine.cli.client.scripts import offer_resume, read_script, run_script
from engine.cli.client.terminal import DIM, YELLOW, complain, say
from engine.cli.shell.completion import STYLE, Highlighter, SqlCompleter
from engine.language.syntax.splitter import is_complete
from engine.model.errors import HeadraceError

_PROMPT = "headrace> "
_OWN_COMMAND = re.compile(r"\s*(\\\S*?|help|exit|quit)(?:\s+(.*?))?[\s;]*", re.IGNORECASE)
_SECRET = re.compile(
    r"PASSWORD|SECRET|CREDENTIALS|IDENTIFIED|://[^\s:/]*+:[^\s@]++@|\bhr_[\w-]{20}", re.IGNORECASE
)
_HELP = """\
End a statement with a semicolon. One that is not Headrace's own goes to the warehouse.

  CREATE TASK tidy SCHEDULE = '5 minutes' AS DELETE FROM sessions WHERE expired;
  CREATE TASK report AFTER tidy AS ...;
  EXECUTE TASK tidy AWAIT;      ALTER TASK tidy SUSPEND;     DESC TASK tidy;
  SHOW TASKS;    SHOW RUNS;     SHOW HISTORY FOR TASK tidy;  USE WAREHOUSE other;

  \\format table|json|csv   choose how results are printed
  \\i FILE                  run a script in this session
  \\q, exit or Ctrl-D       leave; an open transaction is rolled back

Tab completes. Up and Ctrl-R recall. Ctrl-C cancels a statement. Alt-Enter sends what is typed."""


class Shell:
    """Reads statements and backslash commands at a prompt, and runs them in one session."""

    def __init__(self, client: Client, printer: Printer) -> None:
        self._client = client
        self._printer = printer
        self._completer = SqlCompleter(Client(client.locate, timeout=3))

    def run(self) -> None:
        self._client.run(Script(""), self._printer.show)  # fail now, not after some typing
        say(f"Connected to {self._client.locate().url}. Type help for help.", DIM)
        prompt: PromptSession[str] = PromptSession(
            [("bold", _PROMPT)],
            multiline=True,
            prompt_continuation="...> ".rjust(len(_PROMPT)),
            key_bindings=_keys(),
            history=_history(),
            auto_suggest=AutoSuggestFromHistory(),
            completer=ThreadedCompleter(self._completer),
            complete_while_typing=False,
            lexer=PygmentsLexer(Highlighter),
            style=Style.from_dict(STYLE),
            include_default_pygments_style=False,
            enable_open_in_editor=True,
            enable_suspend=True,
            tempfile_suffix=".sql",
            output=create_output(always_prefer_tty=True),
        )
        with suppress(EOFError):
            while True:
                try:
                    self._dispatch(prompt.prompt())
                except KeyboardInterrupt:
                    print(end="\r", file=sys.stderr)  # back over the terminal's own ^C
                except HeadraceError as error:
                    complain(str(error))

    def _dispatch(self, text: str) -> None:
        own = _OWN_COMMAND.fullmatch(text)
        match (own[1].lower(), own[2] or "") if own else None:
            case None if text.strip():
                self._send(offer_resume(self._client, Script(text)))
            case ("\\q" | "exit" | "quit", _):
                raise EOFError
            case ("\\?" | "\\h" | "help", _):
                say(_HELP)
            case ("\\format", form) if form.lower() in FORMATS:
                self._printer.form = form.lower()
            case ("\\i", name) if name.strip("-"):
                path = name.strip("'\"")
                self._send(read_script(f"{Path.home()}{path[1:]}" if path[:2] == "~/" else path))
            case (_, _):
                complain("The shell's own commands are \\format table|json|csv, \\i FILE and \\q.")

    def _send(self, script: Script) -> None:
        if self._client.session is None:
            self._completer.start_over()
        try:
            run_script(self._client, script, self._printer)
            self._completer.follow(script.text)
        finally:
            self._completer.forget_names()


def _keys() -> KeyBindings:
    keys = KeyBindings()

    @keys.add("enter", filter=~is_searching)
    def send_or_continue(event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        if buffer.complete_state and buffer.complete_state.current_completion:
            buffer.complete_state = None
        elif _OWN_COMMAND.fullmatch(buffer.text) or is_complete(buffer.text):
            buffer.validate_and_handle()
        else:
            buffer.newline(copy_margin=False)

    return keys


class _HistoryWithoutSecrets(FileHistory):
    """Keeps statements that may hold a secret out of the file."""

    def store_string(self, string: str) -> None:
        if not _SECRET.search(string):
            with suppress(OSError):
                super().store_string(string)


def _history() -> History:
    state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state")
    file = state / "headrace" / "history"
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch(0o600)
    except OSError as error:
        say(f"History will not be kept: {error.filename}: {error.strerror}.", YELLOW)
        return InMemoryHistory()
    return _HistoryWithoutSecrets(file)
