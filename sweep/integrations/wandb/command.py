"""W&B's `program` and `command`, with their macros, as a `command`."""

import re
from typing import Any

from sweep.errors import InputError
from sweep.integrations.wandb.draft import LINE_WIDTH, Draft
from sweep.integrations.wandb.source import one_of
from sweep.spec.domains import Choice
from sweep.spec.params import parse_space

_DEFAULT = ["${env}", "${interpreter}", "${program}", "${args}"]
_ASSUMED_PROGRAM = "train.py"
# The arguments that each macro gives.
_ONCE = {
    "env": ["env"],
    "interpreter": ["python"],
    "args": ["{args}"],
    "args_no_boolean_flags": ["{flags}"],
    "args_json": ["{json}"],
    "args_json_file": ["{dir}/params.json"],
}
_PER_PARAMETER = {
    "args_no_hyphens": ["{name}={value}"],
    "args_no_equals": ["--{name}", "{value}"],
    "args_append_hydra": ["+{name}={value}"],
    "args_override_hydra": ["++{name}={value}"],
}
_LONG_OPTION = "--{name}={value}"
_MACROS = (*_ONCE, *_PER_PARAMETER, "program")
_MACRO = re.compile(r"\$\{(\w+)\}")
_VARIABLE = re.compile(r"\$\{envvar:([A-Za-z_]\w*)\}")
_ANY_MACRO = re.compile(r"\$\{[\w.-]+\}")


def add_command(source: dict[str, Any], draft: Draft) -> None:
    """Adds `command` to the draft, from `source`, the W&B file's keys."""
    words = source.get("command") or _DEFAULT
    if not isinstance(words, list):
        raise InputError("expected a list, with one argument on each line.", ("command",))
    words, say = list(map(str, words)), draft.noting("command")
    if not any(word.startswith("${args") for word in words):
        words.append("${args}")
        say("W&B's command passed no parameters, so {args} is added: --name=value for each.")
    if "program" in source and "${program}" not in words:
        say(f"W&B's command does not use its program, {source['program']}.")
    names, arguments = list(draft.params), []
    for index, word in enumerate(words):
        if match := _MACRO.fullmatch(word):
            macro = one_of(match[1], _MACROS, ("command", index))
            arguments += _expand(macro, names, source, draft)
        else:
            arguments.append(_with_variables(word))
            for text in _ANY_MACRO.findall(_VARIABLE.sub("", word)):
                cure = f"{text[1:]} for the parameter" if text[2:-1] in names else "what it means"
                say(f"To do: the program would get the text {text} as it is. Write {cure}.")
    if "${args_no_boolean_flags}" in words and _has_null(draft):
        say("Not exact: W&B passed a null as --name=None, where {flags} leaves it out.")
    arguments = _without_env(arguments, draft)
    line = " ".join(arguments)
    is_plain = all(re.fullmatch(r"""[^\s'"\\|&;<>#]+""", argument) for argument in arguments)
    draft.keys["command"] = line if is_plain and len(line) < LINE_WIDTH else arguments


def _expand(macro: str, names: list[str], source: dict[str, Any], draft: Draft) -> list[str]:
    """The arguments that a macro stands for, given the `names` of the W&B file's parameters."""
    # A parameter takes over the placeholder of the same name.
    if macro == "args" and "args" in names:
        return [_argument(name, _LONG_OPTION) for name in names]
    if macro in _ONCE:
        for name in names:
            if f"{{{name}}}" in _ONCE[macro][0]:
                raise InputError(
                    f"${{{macro}}} needs the placeholder {{{name}}}. Rename this parameter.",
                    ("parameters", name),
                )
        return _ONCE[macro]
    if macro in _PER_PARAMETER:
        return [_argument(name, form) for name in names for form in _PER_PARAMETER[macro]]
    if "program" not in source:
        draft.note(
            f"To do: the W&B file names no program, so {_ASSUMED_PROGRAM} stands in. If you gave "
            "wandb.agent a function, replace this line with `function: file.py:train`.",
            "command",
        )
    return [_literal(str(source.get("program", _ASSUMED_PROGRAM)))]


def _without_env(arguments: list[str], draft: Draft) -> list[str]:
    """Drops a leading `env` that does nothing, so that `python` is sweep's own interpreter."""
    first, *rest = arguments
    if first != "env":
        return arguments
    if rest and not re.match(r"-|\w+=", rest[0]):
        return rest
    if "python" in rest:
        draft.note("After env, `python` is the one on the PATH, as it was in W&B.", "command")
    return arguments


def _has_null(draft: Draft) -> bool:
    domains = (parameter.domain for parameter in parse_space(draft.params).parameters.values())
    return any(isinstance(domain, Choice) and "null" in domain.by_text for domain in domains)


def _with_variables(word: str) -> str:
    parts = _VARIABLE.split(word)  # text and names by turns
    return "".join(f"{{env.{p}}}" if index % 2 else _literal(p) for index, p in enumerate(parts))


def _argument(name: str, form: str) -> str:
    return form.format(name=_literal(name), value=f"{{{name}}}")


def _literal(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")
