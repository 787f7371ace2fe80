"""Credentials: knowing one by its name or its place in a URL, and masking it.

The two mistakes cost differently. A command is masked wherever a name allows a credential, since a
salted digest still shows every edit. Other text is masked where a name or a value speaks for one.
A parameter, which can only be refused, needs both.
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

# These match names that are written as lower-case words with an underscore between them.
_SERVICE = (
    "access|anthropic|api|auth|aws|azure|bearer|comet|gemini|github|gitlab|hf|hub|kaggle|"
    "neptune|openai|private|refresh|secret|slack|wandb"
)
_PASSWORD = r"[a-z]*(?:password|passwd|passphrase|secret|credential|authorization)s?|pwd?"
_UNMISTAKABLE = re.compile(rf"(?:.*_)?(?:{_PASSWORD}|(?:{_SERVICE})_?(?:key|token)s?)")
_USUAL = re.compile(r"token|auth|(?:.*_)?(?:pat|creds)|(?:(?:db|smtp|user)_)?pass")
_POSSIBLE = re.compile(
    rf"(?:.*_)?(?:{_PASSWORD}|[a-z]*(?:token|key|pass)|keys|o?auth|bearer|cookie|creds?|jwt|pat|"
    r"sas|sig|signature)(?:_.*)?"
)
# Models have tokens and keys of their own.
_MODEL_TERM = re.compile(
    r"(?:.*_)?(?:(?:bos|cls|eos|eot|mask|oov|pad|padding|sep|sos|unk)_?token(?:_ids?)?|"
    r"key_(?:dim|size)|sort_key)"
)

_SWITCH = re.compile(r"(?i)true|false|yes|no|on|off|none|null|auto|default|env")
_NUMBER = re.compile(r"(?i)-?\d{0,9}\.\d+(e[-+]?\d+)?,?|-?\d{1,9}(e[-+]?\d+)?,?")
_FILE = re.compile(r"(?:~|\.{0,2})/[\w./-]+|[\w./-]+\.(?:json|ya?ml|txt|pem|toml|ini)")

_NAME = r"(?P<name>[A-Za-z][\w.-]{0,80})"
_VALUE = (
    r"(?:(?:Bearer|Basic|Token) +)?\\?"
    r"""(?P<value>"(?:\\.|[^"\n])*"|'[^'\n]*'|\[[^\]\n]*\]|\*\*\*(?=[},])|[^\s'"]+)"""
)
_USER = re.compile(r"""(?<=://)(?P<value>[^/\s'"]+|[^/\s'":@]*:[^\s'"@]+)(?=@)""")
_QUERY = re.compile(rf"""[?&;]{_NAME}=(?P<value>[^&;\s'"]+)""")
_LOGIN = re.compile(r"""(?<!\S)(?:-u|--user)[ =]['"]?[^\s:'"]+:(?P<value>[^\s'"]+)""")
_ASSIGNED = re.compile(rf"""(?<![\w?&;]){_NAME}(?:\\?['"])?(?: ?= ?)(?={_VALUE})""")
_LABELLED = re.compile(rf"""(?<![\w/]){_NAME}(?:\\?['"] ?)?:(?!//) *(?={_VALUE})""")
_FLAG = re.compile(
    rf"""(?<![\w-])--?{_NAME}(?:['"]?, *|['"]?\s*\n\s*- +|(?:\s|\\\n)+)(?!['"]?--)(?={_VALUE})"""
)


def is_secret_name(name: str) -> bool:
    """Whether a name says that its value is a credential, as `--hf-token` and `db.password` do."""
    words = _words_of(name)
    if words[:1] in (["no"], ["use"]):  # a switch, which any other argument may follow
        return False
    # A variable often ends in which one it is, as HF_TOKEN_WRITE does.
    ends = range(1, len(words) + 1) if name.isupper() else [len(words)]
    is_unmistakable = any(_UNMISTAKABLE.fullmatch("_".join(words[:end])) for end in ends)
    return is_unmistakable or bool(_USUAL.fullmatch("_".join(words)))


def may_be_secret_name(name: str) -> bool:
    """Whether a name allows a credential. `--storage-key` does, and `key_dim` does not."""
    text = "_".join(_words_of(name))
    return is_secret_name(name) or bool(
        _POSSIBLE.fullmatch(text) and not _MODEL_TERM.fullmatch(text)
    )


def is_opaque(value: str) -> bool:
    """Whether a value is more than a number or a few words, as a generated credential is."""
    if _NUMBER.fullmatch(value):
        return False
    is_mixed = len(value) >= 8 and re.search(r"\d", value) and re.search(r"[A-Za-z]", value)
    return bool(is_mixed or re.search(r"[A-Z]{8}|[A-Za-z\d]{16}", value))


def redact(text: str, secrets: Iterable[str] = (), has_commands: bool = False) -> str:
    """`text` with each credential that it shows masked, and each of the known `secrets` too.

    Text that `has_commands` is masked as generously as a command is.
    """
    for secret in secrets:
        text = text.replace(secret, MASK)
    return _masked(text, _spans(text, has_commands))


def redact_words(words: Sequence[str]) -> list[str]:
    """The arguments of a command, with whatever may be a credential masked."""
    return [_masked(*pair) for pair in zip(words, _word_spans(words, True), strict=True)]


def redact_command(command: str | Sequence[str]) -> str | list[str]:
    """As `redact_words`, for a command that is either one line or a list."""
    words = split_command(command)
    masked = redact_words(words)
    if not isinstance(command, str):
        return masked
    if masked == words:
        return command
    return " ".join(
        word if re.fullmatch(r"""[^\s'"\\]+""", word) else shlex.quote(word) for word in masked
    )


def split_command(command: str | Sequence[str] | None) -> list[str]:
    """The arguments of a command that is one line, a list or absent."""
    if not isinstance(command, str):
        return list(command or [])
    try:
        return shlex.split(command.replace("\\\n", " "))
    except ValueError:  # which the command's own check reports
        return command.split()


def known_secrets(commands: Iterable[str | Sequence[str]]) -> list[str]:
    """The credentials in these commands, in the variables they name, and in the environment.

    They are masked wherever they appear, so a plain word under a doubtful name is not among them.
    """
    found = set()
    for words in map(split_command, commands):
        for word, spans in zip(words, _word_spans(words, False), strict=True):
            found |= {word[start:stop] for start, stop in spans}
        found |= {os.environ.get(name, "") for name in ENV_PLACEHOLDER.findall(" ".join(words))}
    for name, value in os.environ.items():
        if _is_masked(name, value, False) and not value.startswith("/"):
            found.add(value)
    found |= {value[start:stop] for value in list(found) for start, stop in _spans(value, False)}
    found |= {unquote(value.partition(":")[2]) for value in found}  # the password of user:password
    kept = (value for value in found if len(value) >= _SHORTEST and not _SWITCH.fullmatch(value))
    return sorted(kept, key=len, reverse=True)


def holds_credential(name: str, value: Any) -> bool:
    """Whether a parameter's or an option's `value`, at any depth, has a credential in it."""
    if isinstance(value, dict):
        return any(holds_credential(str(key), item) for key, item in value.items())
    if isinstance(value, list):
        return any(holds_credential(name, item) for item in value)
    if (
        not isinstance(value, str)
        or not value
        or _SWITCH.fullmatch(value)
        or _FILE.fullmatch(value)
    ):
        return False
    if _UNMISTAKABLE.fullmatch("_".join(_words_of(name))):
        return True
    if may_be_secret_name(name) and _looks_generated(value):
        return True
    # A name alone before the @ is no secret in ssh://git@host or abfs://container@account, and
    # host:8080/a@b has a port.
    has_login = re.search(r"https?://[^/\s]+@|://[^/\s:@]*:(?!\d+/)[^\s@]+@", value)
    queries = _QUERY.finditer(value)
    return bool(has_login) or any(holds_credential(m["name"], m["value"]) for m in queries)


def _words_of(name: str) -> list[str]:
    return re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower())


def _looks_generated(value: str) -> bool:
    """True for a service's token or random characters; false for `eng_Latn` and `wordpiece32k`."""
    if re.match(r"(hf_|gh[pousr]_|github_pat_|glpat-|sk-|xox[abp]-|AKIA|AIza)[\w-]*[\dA-Z]", value):
        return True
    for run in re.findall(r"[A-Za-z\d]{12,}", value):
        pieces = re.findall(r"[A-Z]?[a-z]+|[A-Z]+|\d+", run)
        if len(run) <= 3 * len(pieces) or re.fullmatch(r"[\da-f]{16,}", run):
            return True
    return False


def _is_masked(name: str, value: str, is_generous: bool) -> bool:
    if _is_placeholder(value) or not may_be_secret_name(name):
        return False
    is_doubt_enough = is_generous and not _NUMBER.fullmatch(value)
    return is_secret_name(name) or is_doubt_enough or is_opaque(value)


def _masked(text: str, spans: Iterable[tuple[int, int]]) -> str:
    pieces, end = [], 0
    for start, stop in sorted(spans):
        if start >= end:
            pieces += [text[end:start], MASK]
        end = max(end, stop)
    return "".join(pieces) + text[end:]


def _word_spans(words: Sequence[str], is_generous: bool) -> Iterator[list[tuple[int, int]]]:
    """For each word of a command, where it has a credential."""
    flag = ""  # the latest, which may take several values
    for before, word in zip(["", *words], words, strict=False):
        name, equals, value = word.partition("=")
        is_value = not re.fullmatch(r"--.*|-\w?", word)
        is_first = before == flag
        if is_value and (is_first or is_opaque(word)) and _is_masked(flag, word, is_generous):
            yield [(0, len(word))]
        elif before in ("-u", "--user") and ":" in word and not _is_placeholder(word):
            yield [(word.index(":") + 1, len(word))]
        elif value and re.fullmatch(r"[\w.+-]+", name) and _is_masked(name, value, is_generous):
            yield [(len(name + equals), len(word))]
        else:
            yield list(_spans(word, is_generous))
        if re.fullmatch(r"--?[\w.-]+", word):
            flag = word
        elif not flag.endswith("s") or word.startswith("-"):
            flag = ""


def _spans(text: str, is_generous: bool) -> Iterator[tuple[int, int]]:
    """Where `text` has a credential."""
    found = [m for each in (_USER, _LOGIN) for m in each.finditer(text)]
    found = [match for match in found if not _is_placeholder(match["value"])]
    # `name: value` is also how sweep files and messages are written, so doubt is not enough there.
    forms = (
        (_QUERY, is_generous),
        (_ASSIGNED, is_generous),
        (_FLAG, is_generous),
        (_LABELLED, False),
    )
    for form, generous in forms:
        matches = form.finditer(text)
        found += [m for m in matches if _is_masked(m["name"], m["value"].strip("'\""), generous)]
    for match in found:
        (start, stop), is_quoted = match.span("value"), match["value"][0] in "'\""
        yield start + is_quoted, stop - is_quoted


def _is_placeholder(value: str) -> bool:
    """True for `{env.NAME}`, and for `user:{env.NAME}`."""
    return bool(re.fullmatch(r"""(?:[^\s:]*:)?['"]?\{[\w.-]+\}['",\]]*""", value))
