"""Credentials: knowing one by its name or its place in a URL, and masking it.

Masking never decides whether something changed. A salted digest of the whole text does that.
"""

import os
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from typing import Any
from urllib.parse import unquote

MASK = "***"
ENV_PLACEHOLDER = re.compile(r"(?<!\{)\{env\.(\w+)\}")
_SHORTEST = 4  # masking a shorter value wherever it appears would garble ordinary text

# A name is a credential's if its last word is one of these.
_ALWAYS = re.compile(
    r".*(password|passwd|passphrase|secret|credentials?|apikey|authorization)|pwd|pass|auth"
)
# Models have tokens of their own, and most keys only look something up.
_MODEL_TOKENS = frozenset(
    """add blank bos class cls eos eot end first image last mask max min new next num pad padding
    per pool pooling register sep single sos special start stop unk unknown oov""".split()  # noqa: SIM905
)
_SECRET_KEYS = frozenset(
    """access account admin api app auth client encryption license master private secret service
    signing subscription anthropic aws azure comet hf kaggle openai wandb""".split()  # noqa: SIM905
)

_NAME = r"(?P<name>[A-Za-z][\w.-]{0,80})"
_VALUE = r"""(?:(?:Bearer|Basic|Token) +)?(?P<value>"[^"\n]*"|'[^'\n]*'|[^\s'"]+)"""
_USER = re.compile(r"""(?<=://)(?P<value>[^/\s'"]+)(?=@)""")
_QUERY = re.compile(rf"""[?&;]{_NAME}=(?P<value>[^&;\s'"]+)""")
_LOGIN = re.compile(r"""(?<!\S)(?:-u|--user)[ =]['"]?[^\s:'"]+:(?P<value>[^\s'"]+)""")
_ASSIGNED = re.compile(rf"""(?<![\w?&;]){_NAME}['"]?(?: ?= ?|: +)(?={_VALUE})""")
_FLAG = re.compile(
    rf"""(?<![\w-])--?{_NAME}(?:['"]?, *|[ \t]+|['"]?\s*\n\s*- +)(?!-)(?={_VALUE})"""
)


def is_secret_name(name: str) -> bool:
    """True for `--hf-token`, `WANDB_API_KEY` or `db.password`; false for `pad_token`, `key_dim`."""
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower())
    *_, before, last = ["", "", *words]
    if last.endswith("token"):
        return not _MODEL_TOKENS.intersection([*words, last.removesuffix("token")])
    if last == "key":
        return before in _SECRET_KEYS or name.isupper()
    return bool(_ALWAYS.fullmatch(last))


def redact(text: str, secrets: Iterable[str] = ()) -> str:
    """`text` with each credential that it shows masked, and each of the known `secrets` too."""
    for secret in secrets:
        text = text.replace(secret, MASK)
    pieces, end = [], 0
    for start, stop in sorted(_spans(text)):
        if start >= end:
            pieces += [text[end:start], MASK]
        end = max(end, stop)
    return "".join(pieces) + text[end:]


def redact_words(words: Sequence[str]) -> list[str]:
    """The arguments of a command, with their credentials masked."""
    masked = list(words)
    for index, start, stop in sorted(_word_spans(words), reverse=True):
        if masked[index][start:stop] == words[index][start:stop]:
            masked[index] = masked[index][:start] + MASK + masked[index][stop:]
    return masked


def known_secrets(commands: Iterable[str | Sequence[str]]) -> list[str]:
    """The credentials in these commands, in the variables they name, and in the environment."""
    found = set()
    for command in commands:
        words = _split(command)
        found |= {words[index][start:stop] for index, start, stop in _word_spans(words)}
        found |= {os.environ.get(name, "") for name in ENV_PLACEHOLDER.findall(" ".join(words))}
    for name, value in os.environ.items():
        if is_secret_name(name) and name != "PWD" and not value.startswith("/"):
            found.add(value)
    found |= {value[start:stop] for value in list(found) for start, stop in _spans(value)}
    found |= {unquote(value.partition(":")[2]) for value in found}  # the password of user:password
    return sorted((value for value in found if len(value) >= _SHORTEST), key=len, reverse=True)


def holds_credential(name: str, value: Any) -> bool:
    """Whether a parameter's or an option's `value`, at any depth, has a credential in it."""
    if isinstance(value, dict):
        return any(holds_credential(str(key), item) for key, item in value.items())
    if isinstance(value, list):
        return any(holds_credential(name, item) for item in value)
    if not isinstance(value, str) or not value:
        return False
    if is_secret_name(name):
        # No service's token is as short as `cls`, or written like `<s>` or `[MASK]`.
        is_word = len(value) < 8 or value[0] in "<["
        return not (name.lower().endswith(("token", "auth", "pass")) and is_word)
    # A name alone before the @ is no secret in ssh://git@host or abfs://container@account.
    logins = re.finditer(r"(\w+)://([^/\s]+)@", value)
    return any(":" in m[2] or m[1].startswith("http") for m in logins) or any(_queries(value))


def _split(command: str | Sequence[str]) -> Sequence[str]:
    try:
        return shlex.split(command) if isinstance(command, str) else command
    except ValueError:  # which the command's own check reports
        return str(command).split()


def _word_spans(words: Sequence[str]) -> Iterator[tuple[int, int, int]]:
    """The index of each word that holds a credential, with its start and stop in the word."""
    for index, (before, word) in enumerate(zip(["", *words], words, strict=False)):
        name, equals, value = word.partition("=")
        if _is_placeholder(value or word):
            continue
        if re.fullmatch(r"--?[\w.-]+", before) and is_secret_name(before) and word[:1] != "-":
            yield index, 0, len(word)
        elif before in ("-u", "--user") and ":" in word:
            yield index, word.index(":") + 1, len(word)
        elif value and re.fullmatch(r"[\w.+-]+", name) and is_secret_name(name):
            yield index, len(name + equals), len(word)
        else:
            yield from ((index, *span) for span in _spans(word))


def _spans(text: str) -> Iterator[tuple[int, int]]:
    """Where `text` has a credential."""
    named = (m for each in (_ASSIGNED, _FLAG) for m in each.finditer(text))
    found = (*_USER.finditer(text), *_LOGIN.finditer(text), *_queries(text))
    for match in (*found, *(match for match in named if is_secret_name(match["name"]))):
        (start, stop), is_quoted = match.span("value"), match["value"][0] in "'\""
        if not _is_placeholder(match["value"].rpartition(":")[2]):
            yield start + is_quoted, stop - is_quoted


def _queries(text: str) -> Iterator[re.Match[str]]:
    for match in _QUERY.finditer(text):
        if is_secret_name(match["name"]) or re.fullmatch(r"(?i)key|sig|.*signature", match["name"]):
            yield match


def _is_placeholder(value: str) -> bool:
    return bool(re.fullmatch(r"""['"]?\{[\w.-]+\}['",\]]*""", value))
