"""`import-wandb`."""

import sys
from pathlib import Path
from typing import Annotated

import typer


def import_wandb(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The W&B sweep, in YAML or JSON.")],
) -> None:
    """Print the sweep file for a W&B sweep."""
    from sweep.spec.wandb.translate import translate_wandb

    # A sweep file is UTF-8, whatever the terminal's encoding.
    sys.stdout.buffer.write(translate_wandb(file).encode())


COMMANDS = [import_wandb]
