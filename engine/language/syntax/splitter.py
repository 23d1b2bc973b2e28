"""Split a script into statements, keeping blocks that hold semicolons whole."""

from collections.abc import Iterator, Sequence

from engine.language.syntax.lexer import Kind, Source, Token, Unfinished, tokenize
from engine.model.errors import HeadraceError

MAX_SCRIPT_BYTES = 16 * 1024 * 1024
MAX_TOKENS = 2_000_000

_TRANSACTION_WORDS = frozenset(
    {";", "TRANSACTION", "WORK", "ISOLATION", "READ", "DEFERRED", "IMMEDIATE", "EXCLUSIVE", "NAME"}
)
_ROUTINES = frozenset({"TRIGGER", "FUNCTION", "PROCEDURE", "EVENT"})
_ROUTINE_STEPS = frozenset(
    """INSERT UPDATE DELETE SELECT REPLACE WITH ATOMIC DECLARE SET IF CASE WHILE REPEAT LOOP CALL
    RETURN SIGNAL BEGIN END START COMMIT CREATE ALTER DROP TRUNCATE PREPARE EXECUTE DO ROLLBACK
    RESIGNAL GET OPEN CLOSE FETCH LEAVE ITERATE""".split()  # noqa: SIM905
)
# In MySQL's routines, END before one of these closes something other than a block.
_FLOW_WORDS = frozenset({"IF", "CASE", "WHILE", "REPEAT", "LOOP", "FOR"})
# After these, END is a column that somebody called "end".
_BEFORE_A_COLUMN = frozenset({",", ".", "=", "<", ">", "<=", ">=", "-", "+", "BY", "AS", "SELECT"})


def split(
    source: Source, start: int = 0, end: int | None = None, *, in_body: bool = False
) -> Iterator[list[Token]]:
    """Yield each statement's tokens, without its semicolon.

    It reads no further than it must, so that a fault is met after the statements before it.
    """
    if (nul := source.text.find("\0", start, end)) >= 0:
        raise HeadraceError(
            "SQL cannot hold a NUL character. Save it as UTF-8.", source.locate(nul)
        )
    tokens: list[Token] = []
    nesting = _Nesting(in_body)
    for token in tokenize(source, start, end):
        if token.word == "DELIMITER" and not tokens:
            raise HeadraceError(
                "DELIMITER is not needed here. Leave it out, and end a routine with END and a "
                "semicolon.",
                source.locate(token.start),
            )
        if token.word or nesting.pending:
            nesting.read(tokens, token)
        if token.word == ";" and not nesting.blocks and nesting.brackets <= 0:
            if tokens:
                yield tokens
            tokens, nesting = [], _Nesting(in_body)
        elif len(tokens) < MAX_TOKENS:
            tokens.append(token)
        else:
            raise HeadraceError(
                f"a statement has at most {MAX_TOKENS:,} words and marks. "
                "Split it, or load its data with COPY INTO.",
                source.locate(tokens[0].start),
            )
    if tokens:
        nesting.read(tokens, Token(Kind.SYMBOL, ";", tokens[-1].end, ";"))
        if nesting.blocks:
            opener = nesting.blocks[-1]
            closer = "COMMIT" if nesting.in_transaction else "END"
            message = f"this {opener.word} is never closed with {closer}."
            raise Unfinished(message, source.locate(opener.start))
        yield tokens


def is_complete(text: str) -> bool:
    """Say whether typed text ends with the semicolon that finishes a statement."""
    source = Source(text + "\nmore")
    try:
        *_, last = split(source)
    except Unfinished:
        return False
    except HeadraceError:
        return True  # the service will say what is wrong with it
    return len(last) == 1


def begins_transaction(tokens: Sequence[Token]) -> bool:
    """Tell the BEGIN of a transaction from the BEGIN of a block."""
    second = tokens[1].word if len(tokens) > 1 else ";"
    return tokens[0].word in ("BEGIN", "START") and second in _TRANSACTION_WORDS


class _Nesting:
    """The brackets and blocks that are open in the statement being read.

    What a BEGIN or an END means depends on the token after it, so it is `pending` until then.
    """

    def __init__(self, in_body: bool) -> None:
        self._in_body = in_body
        self.brackets = 0
        self.blocks: list[Token] = []
        self.in_transaction = False
        self.pending = False
        self._cases = 0
        self._body_at: int | None = None
        self._declaring = False
        #: How many blocks were open around the routine being defined, if there is one.
        self._outside_routine: int | None = None
        #: The places in `blocks` of those that an IF opened.
        self._ifs: list[int] = []

    def read(self, before: Sequence[Token], token: Token) -> None:
        if self.pending:
            self.pending = False
            if before[-1].word in ("BEGIN", "START"):
                self._after_begin(before, token)
            else:
                self._after_end(before, token)
        word = token.word
        if word in ("(", ")"):
            self.brackets += 1 if word == "(" else -1
        elif self.brackets > 0:
            return
        elif word == ";":
            self._cases = 0
        elif word == "IF" and self._opens_if(before):
            self._ifs.append(len(self.blocks))
            self.blocks.append(token)
        elif word == "CASE":
            self._cases += 1
        elif word == "END" and self._cases:
            self._cases -= 1
        elif word in ("BEGIN", "START", "END"):
            self.pending = True
        elif word == "COMMIT" and self.in_transaction and before[-1].word == ";":
            self.blocks.clear()
        elif word == "DECLARE" and len(before) == self._body_at:
            self.blocks.append(token)
            self._declaring = True
        elif word == "AS" and self._body_at is None and _ends_task_header(before):
            self._body_at = len(before) + 1

    def _opens_if(self, before: Sequence[Token]) -> bool:
        """A MySQL trigger's whole body may be IF .. END IF, with no BEGIN around it."""
        last = before[-1].word if before else ""
        if self._ifs:
            return last == ";" or (last in ("THEN", "ELSE") and not self._cases)
        is_bare = last == "ROW" and self._outside_routine is None
        return is_bare and _defines_routine(before, self.blocks)

    def _after_begin(self, before: Sequence[Token], token: Token) -> None:
        opener = before[-1]
        transaction = begins_transaction([opener, token])
        if len(before) - 1 == self._body_at and (transaction or opener.word == "BEGIN"):
            self.in_transaction = transaction
            self._outside_routine = 0 if token.word == "NOT" else None
            self.blocks.append(opener)
        elif transaction or opener.word == "START":
            return
        elif self._declaring:
            self._declaring = False
        elif self._outside_routine is not None or self._ifs:
            if _starts_a_step(before, token) or before[-2].word in (";", "BEGIN"):
                self.blocks.append(opener)
                self._cases = 0
        elif _opens_routine(before, token, self.blocks):
            self._outside_routine = len(self.blocks)
            self.blocks.append(opener)
        elif (self._in_body and len(before) == 1) or (
            self.blocks and before[-2].word in (";", "BEGIN")
        ):
            self.blocks.append(opener)

    def _after_end(self, before: Sequence[Token], token: Token) -> None:
        if not self.blocks:
            return
        if self._ifs[-1:] == [len(self.blocks) - 1]:
            if token.word == "IF":
                del self._ifs[-1], self.blocks[-1]
            return
        is_label = (
            self._outside_routine is not None
            and token.kind in (Kind.WORD, Kind.QUOTED)
            and token.word not in _FLOW_WORDS
            and before[-2].word in (";", "BEGIN")
        )
        if is_label or (token.word == ";" and before[-2].word not in _BEFORE_A_COLUMN):
            self.blocks.pop()
            if len(self.blocks) == self._outside_routine:
                self._outside_routine = None


def _opens_routine(before: Sequence[Token], token: Token, blocks: Sequence[Token]) -> bool:
    last = before[-2].word if len(before) > 1 else ";"
    if token.word == "NOT":  # MariaDB's BEGIN NOT ATOMIC
        return last in (";", "BEGIN")
    is_block = last in (")", "ROW") or _starts_a_step(before, token)
    return is_block and _defines_routine(before, blocks)


def _starts_a_step(before: Sequence[Token], token: Token) -> bool:
    """Tell a routine's BEGIN from a column that somebody called "begin"."""
    if len(before) < 2 or before[-2].word in _BEFORE_A_COLUMN | _ROUTINES:
        return False
    if token.word == "END":  # CASE .. THEN begin END
        return before[-2].word not in ("THEN", "ELSE")
    return token.word in _ROUTINE_STEPS or before[-2].word == ":"


def _ends_task_header(before: Sequence[Token]) -> bool:
    words = [token.word for token in before[:4]]
    kind = words[3:4] if words[1:2] == ["OR"] else words[1:2]
    return kind == ["TASK"] and words[0] in ("CREATE", "ALTER") and before[-1].word != "EXECUTE"


def _defines_routine(tokens: Sequence[Token], blocks: Sequence[Token]) -> bool:
    """Say whether the statement, or the last one inside its block, defines a routine."""
    first = 0
    if blocks:
        first = len(tokens)
        while first > 0 and tokens[first - 1].word != ";" and tokens[first - 1] is not blocks[-1]:
            first -= 1
    words = [token.word for token in tokens[first : first + 12]]
    words = words if "DEFINER" in words[:4] else words[:4]
    if words[1:2] in (["TABLE"], ["VIEW"], ["INDEX"]):  # it is only called "event"
        return False
    return words[:1] in (["CREATE"], ["ALTER"]) and not _ROUTINES.isdisjoint(words)
