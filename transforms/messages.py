"""Messages for the person at the terminal. They go to stderr, so that stdout holds only results."""

import re
import shlex
import sys
from collections.abc import Iterable

_SCHEME = r"(?<=\w\w):[/\\]++"  # A `Path` keeps only one of the two slashes, and JSON may escape them.
_TO_THE_END = r"""\S*?(?=[.,:;)'"\]]{0,4}(?:\s|$))"""  # Of a word, without the punctuation that follows it.
_NO_PORT = r"""(?!\d*[.,:;)'"]*(?:[/?#\s]|$))"""
_NO_CONSOLE = r"(?!project=[\w:.-]+(?![\w:.&%=-]))"  # The link to a Dataflow job has this query, which grants nothing.
# Each of these has one group, which stays. What follows that is a secret.
_IN_AN_ADDRESS = (
    re.compile(rf"({_SCHEME})[^\s/:\[]*:{_NO_PORT}(?:\S+(?=@)|{_TO_THE_END})"),  # A password has a slash, or is cut.
    re.compile(rf"({_SCHEME})[^\s/?#]+(?=@)"),  # A token, or a name and its password.
    # A query, or a session after a semicolon. It and the path may have spaces.
    re.compile(rf"([?#;]){_NO_CONSOLE}[\w.%-]+=(?:\S*\s(?=\S*[=&]))*{_TO_THE_END}"),
    # Any query of a web address. In a bucket, it would be part of a glob.
    re.compile(rf"((?i:https?){_SCHEME}[^\s?]*\?){_NO_CONSOLE}{_TO_THE_END}"),
)
_WITHOUT_A_SCHEME = (
    re.compile(r"""(^|[\s='"(/])[\w.%-]+:[^\s/]{1,200}(?=@[\w.-]+:\d)"""),  # As in name:password@host:8081.
    re.compile(rf"(\?)(?=[^\s?]*(?i:sig|signature|token|key|secret|password)=){_TO_THE_END}"),  # As in a.png?sig=x.
)


def without_secrets(text: str) -> str:
    """Return `text` with *** for the login and the query of each address in it, since they may grant access."""
    secrets = _IN_AN_ADDRESS if re.search(_SCHEME, text) else ()
    for secret in (*secrets, *_WITHOUT_A_SCHEME):
        text = secret.sub(r"\1***", text)
    return text


def printable(text: str) -> str:
    """Return a user's text with every character that would steer a terminal spelt out."""
    if text.isprintable():
        return text
    return "".join(map(_printable_character, text))


def _printable_character(character: str) -> str:
    return character if character.isprintable() else character.encode("unicode_escape").decode()


def shell_word(text: str) -> str:
    """Return a user's text as one word of a command. Bash and zsh take $'...' for what cannot be shown."""
    if text.isprintable():
        return shlex.quote(text)
    escaped = (_shell_character(character) for character in text)
    return f"$'{''.join(escaped)}'"


def _shell_character(character: str) -> str:
    if character.isprintable() and character not in "\\'":
        return character
    errors = "surrogateescape" if "\udc80" <= character <= "\udcff" else "surrogatepass"  # The first are raw bytes.
    return "".join(f"\\x{byte:02x}" for byte in character.encode(errors=errors))


def as_typed(flag: str, value: str) -> str:
    """Return an option as a user can paste it. Without =, a value that starts with a dash would be an option too."""
    return f"{flag}{'=' if value.startswith('-') else ' '}{shell_word(value)}"


def say(message: str) -> None:
    """Print one line of progress or of an error."""
    print(printable(without_secrets(message)), file=sys.stderr, flush=True)


def warn(message: str) -> None:
    """Tell the user of something that may not be what they meant."""
    say(f"Warning: {message}")


def some(items: Iterable[str], most: int = 8) -> str:
    """List the first `most` items, and say how many more there are."""
    items = list(items)
    listed = ", ".join(items[:most])
    if len(items) <= most:
        return listed
    return f"{listed} and {len(items) - most:,} more"
