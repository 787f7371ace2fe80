"""What a job's `#SBATCH` lines ask for, read as sbatch reads them."""

import argparse
import re
import shlex
from typing import NoReturn

_GPU_OPTIONS = ("--gpus -G", "--gpus-per-node", "--gpus-per-task", "--gpus-per-socket")
_SHARES_OF_A_GPU = ("mps", "shard")


class _Parser(argparse.ArgumentParser):
    """A parser that raises ValueError where argparse would exit."""

    def error(self, message: str) -> NoReturn:
        raise ValueError(message)


def requested_gpus(directives: list[str]) -> int | None:
    """How many GPUs the lines ask for, or None if they do not mention any.

    Raises ValueError for a line that sbatch could not read either.
    """
    options = _read(directives)
    listed = [*options.pop("gres"), *options.pop("tres_per_task")]
    counts = [sum(map(_count, entries)) for entries in options.values() if entries]
    names = [re.split("[:=]", re.sub("^gres[/:]", "", entry))[0] for entry in listed]
    if gpus := [entry for entry, name in zip(listed, names, strict=True) if name == "gpu"]:
        counts.append(sum(map(_count, gpus)))
    counts += [1 for name in names if name in _SHARES_OF_A_GPU]
    return max(counts, default=None)


def with_gpus(directives: list[str], gpus: int) -> list[str]:
    """Adds a request for GPUs. Only the last `--gres` counts, so it repeats what that one had."""
    others = [entry for entry in _read(directives)["gres"] if entry.lower() != "none"]
    return [*directives, f"--gres={','.join([*others, f'gpu:{gpus}'])}"]


def _read(directives: list[str]) -> dict[str, list[str]]:
    """The comma-separated entries of the last use of each option that can ask for a GPU."""
    parser = _Parser(add_help=False)  # like sbatch, it takes any start that fits only one option
    parser.add_argument("--gres-flags", nargs="?")  # which makes `--gre` fit two
    for flags in ("--gres", "--tres-per-task", *_GPU_OPTIONS):
        parser.add_argument(*flags.split(), nargs="?")
    # For sbatch too, a bare # starts a comment even in the middle of a word.
    words = [word for line in directives for word in shlex.split(line, comments=True)]
    options = vars(parser.parse_known_args(words)[0])
    del options["gres_flags"]
    return {name: value.split(",") if value else [] for name, value in options.items()}


def _count(entry: str) -> int:
    """The count in `name[[:type]:count]` or `[type:]count`, which is 1 if it is left out."""
    last = re.split("[:=]", entry)[-1]
    return int(last) if last.isdecimal() else 1
