"""A command with placeholders, and the arguments that it gives for one trial."""

import os
import re
import shlex
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from sweep.errors import InputError, RefusedError, suggest
from sweep.spec.credentials import ENV_PLACEHOLDER
from sweep.spec.schema import Spec
from sweep.spec.space import Params
from sweep.spec.values import json_text, look_up, owner_of
from sweep.trainers.command.arguments import flags, hydra_overrides, long_options
from sweep.worker.addresses import VARIABLES

_NEED_BUDGET = ("epochs", "remaining", "budget")
_SEVERAL = ("args", "flags", "hydra")  # each gives an argument for every parameter
_FACTS = (
    "dir",
    "seed",
    "fold",
    "rank",
    "nodes",
    "trial",
    "json",
    "config",
    *_SEVERAL,
    *_NEED_BUDGET,
)
_BRACES = re.compile(r"\{\{|\}\}|\{([^{}]+)\}|\{|\}")
_NAME = re.compile(r"\*?[A-Za-z_][\w.-]*(:\S*[defg%])?")
_SHELL_WORD = re.compile(r"\|\|?|&&?|;|[12&]?>>?(&[12])?|<")
_PYTHON = ("python", "python3")


class Template:
    def __init__(self, spec: Spec) -> None:
        assert spec.command is not None
        self._spec, self._known = spec, {*_FACTS, *spec.params}
        self._variables: set[str] = set()
        self.words = self._read(spec.command, "command")
        self.resume_words = self._read(spec.resume_args or [], "resume_args")
        if not self.words:
            raise InputError("it is empty. Write one such as `python train.py`.", ("command",))
        if re.match(r"\w+=", self.words[0]):
            raise InputError(
                f"no shell sets {self.words[0].partition('=')[0]}. Put `env` in front.",
                ("command",),
            )
        if spec.folds and not self.has_fact("fold", resuming=False):
            cure = "Rename the parameter `fold`, and add" if "fold" in spec.params else "Add"
            cause = f"the command is never told its fold. {cure} {{fold}}, which counts from 0."
            raise InputError(cause, ("folds",))
        if self.has_fact("fold") and not spec.folds:
            raise InputError("{fold} needs folds. Add `folds: 5`, say.", ("command",))
        self.is_python = self.words[0] in _PYTHON

    def check_variables(self) -> None:
        """Raises InputError unless each variable that the command names is set here."""
        given = {f"env.{name}" for name in VARIABLES if self._spec.nodes > 1}
        for name in sorted(self._variables - given):
            _variable(name)

    def has_fact(self, name: str, resuming: bool = True) -> bool:
        """Whether the command names this built-in placeholder. A parameter can take its name."""
        words = self.words + self.resume_words * resuming
        return name not in self._spec.params and any(name in self.names(word) for word in words)

    def passed(self) -> set[str]:
        """The parameters that the arguments give to the program."""
        params = self._spec.params
        if any(self.has_fact(name, resuming=False) for name in (*_SEVERAL, "json")):
            return set(params)
        names = (name.lstrip("*") for word in self.words for name in self.names(word))
        return {owner for name in names if (owner := owner_of(name, params))}

    def unused(self, merged: Iterable[str] = ()) -> list[str]:
        """The parameters that neither reach the program nor decide about one that does.

        Those that are `merged` reach it through its config.
        """
        space = self._spec.space
        parents = (name for case in space.parents_first for name in case.when)
        used = space.sources([*self.passed(), *merged, *parents, *space.constrained.derived])
        return [name for name in space.order if name not in used]

    def fill(
        self, params: Params, facts: Mapping[str, Any], resuming: bool, shown: bool = False
    ) -> list[str]:
        """One trial's arguments. To be `shown`, they keep each {env.NAME} as it is written."""
        variables = {n: f"{{{n}}}" if shown else _variable(n) for n in self._variables}
        facts = {**facts, **variables, "json": json_text(params)}
        values = {k: v for k, v in facts.items() if k not in self._spec.params}
        words = self.words + self.resume_words * resuming
        arguments: list[str] = []
        names = {name for word in words for name in self.names(word)}
        own = set(filter(self._is_parameter, names))
        for name in own:
            with suppress(KeyError):
                values[name] = look_up(name.lstrip("*"), params)
        dropped = self._dropped(words, own - values.keys())
        for word in (word for index, word in enumerate(words) if index not in dropped):
            name = word[1:-1] if self.names(word) == [word[1:-1]] else ""
            if name.startswith("*"):
                items = values[name]
                arguments += map(str, items if isinstance(items, list) else [items])
            elif name == "hydra" and name not in own:
                arguments += hydra_overrides(params, facts["dir"], words)
            elif name in _SEVERAL and name not in own:
                rest = {k: v for k, v in params.items() if f"*{k}" not in own}
                arguments += long_options(rest) if name == "args" else flags(rest)
            else:
                parts = self._parse(word)
                arguments.append("".join(str(values[t]) if named else t for t, named in parts))
        return arguments

    def _is_parameter(self, placeholder: str) -> bool:
        return self._spec.space.can_have(placeholder.removeprefix("*"))

    def names(self, word: str) -> list[str]:
        return [text for text, named in self._parse(word) if named]

    def _parse(self, word: str) -> list[tuple[str, bool]]:
        """Its pieces, each with whether it is a placeholder. JSON's braces need no doubling."""
        pieces, end, depth = [], 0, 0
        while match := _BRACES.search(word, end):
            pieces.append((word[end : match.start()], False))
            text, inner, end = match[0], match[1], match.end()
            if inner and (
                inner in self._known or _NAME.fullmatch(inner) or self._is_parameter(inner)
            ):
                pieces.append((inner, True))
            elif inner:
                pieces.append((text, False))
            elif text == "}}" and depth:
                pieces.append(("}", False))
                end, depth = end - 1, depth - 1
            else:
                pieces.append((text[0], False))
                depth = max(depth + (text == "{") - (text == "}"), 0)
        return [*pieces, (word[end:], False)]

    def _dropped(self, words: list[str], inactive: set[str]) -> set[int]:
        """The arguments that name an inactive parameter, and the flags that only introduce them."""
        dropped = set()
        for index, word in enumerate(words):
            if inactive.intersection(self.names(word)):
                dropped.add(index)
                flag = words[index - 1]
                is_flag = re.fullmatch(r"--?\w[^=]*", flag) and not word.startswith("-")
                # In `--quiet momentum={momentum}` the flag is not its own; a repeated `--set` is.
                if is_flag and ("=" not in word or words.count(flag) > 1):
                    dropped.add(index - 1)
        return dropped

    def _read(self, given: str | list[str], key: str) -> list[str]:
        words = given if isinstance(given, list) else _split(given, key)
        for word in words:
            for name in self.names(word):
                is_several = name.startswith("*") or (
                    name in _SEVERAL and name not in self._spec.params
                )
                if is_several and word != f"{{{name}}}":
                    raise InputError(
                        f"{{{name}}} is several arguments, so it must stand alone.", (key,)
                    )
                if self._is_parameter(name):
                    continue
                if ENV_PLACEHOLDER.fullmatch(f"{{{name}}}"):
                    self._variables.add(name)
                elif name not in _FACTS:
                    cure = f"{suggest(name, self._known)} Write {{{{{name}}}}} for the text itself."
                    raise InputError(f"{{{name}}} is not a parameter. {cure}", (key,))
                if name in _NEED_BUDGET and self._spec.epochs is None:
                    raise InputError(f"{{{name}}} needs a budget. Add `epochs: 10`, say.", (key,))
        return list(words)


def _variable(placeholder: str) -> str:
    name = placeholder.removeprefix("env.")
    if name not in os.environ:
        cure = f"Run `export {name}=...` first, where the workers run."
        raise RefusedError(f"the environment has no variable {name}. {cure}", ("command",))
    return os.environ[name]


def script_and_arguments(words: list[str]) -> list[str] | None:
    """What follows `python`, if it is a script or `-m module`. Output is unbuffered anyway."""
    rest = words[2:] if words[1:2] == ["-u"] else words[1:]
    is_runnable = rest and (rest[0].endswith(".py") or (rest[0] == "-m" and len(rest) > 1))
    return rest if words[0] in _PYTHON and is_runnable else None


def _split(text: str, key: str) -> list[str]:
    text = text.replace("\\\n", " ")
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise InputError(f"{str(error).lower()}. Or write it as a list.", (key,)) from None
    for word in words:
        if _SHELL_WORD.fullmatch(word) and word in text.split():
            raise InputError(
                f"no shell runs the command, so {word} has no effect. Put such steps in a script, "
                "or write the command as a list to pass it as an argument.",
                (key,),
            )
    return words
