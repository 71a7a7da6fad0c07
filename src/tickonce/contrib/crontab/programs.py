"""Whether this host has the program that a line begins with."""

import os
import re
import shlex
import shutil
from collections.abc import Mapping
from contextlib import suppress
from typing import Final

SHELL_WORDS: Final = frozenset(
    {"cd", "[", "test", "command", "exec", "eval", "source", "time", "export", "if", "for", "while", "until", "umask"}
)
_OTHER_BUILT_INS: Final = frozenset(
    {".", ":", "case", "set", "unset", "ulimit", "trap", "read", "type", "exit", "wait", "echo", "printf", "kill"}
)


def first_word(command: str) -> str:
    """The word that names the program, after any variables. It is empty if there is none."""
    with suppress(ValueError):
        words = shlex.shlex(command[:1000], posix=True, punctuation_chars=True)
        words.whitespace_split = True
        return next((word for word in words if "=" not in word and word != "("), "")
    return ""


def missing_program(command: str, env: Mapping[str, str], home: str) -> str | None:
    """The command's first word, if that is no command here. One that only the shell can work out is let through."""
    word = first_word(command)
    # After NAME=$(...) the word is a piece of that value, and after PATH=... it is looked for elsewhere.
    if re.search(r"[$`]|\bPATH=", command.partition(f" {word}")[0]) and not command.startswith(word):
        return None
    if not re.fullmatch(r"[\w./~][\w./@+ -]*", word) or word in SHELL_WORDS or word in _OTHER_BUILT_INS:
        return None
    path = os.path.join(home, word.removeprefix("~/")) if "/" in word else word
    return None if shutil.which(path, path=env.get("PATH")) else word
