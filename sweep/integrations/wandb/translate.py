"""From a W&B file to the text of a sweep file."""

from pathlib import Path

from sweep.integrations.wandb.command import add_command
from sweep.integrations.wandb.draft import Draft
from sweep.integrations.wandb.parameters import add_parameters
from sweep.integrations.wandb.search import add_objectives, add_sampler, add_scheduler
from sweep.integrations.wandb.source import read_source
from sweep.spec.document import read_document
from sweep.spec.file import located
from sweep.spec.mistakes import TRANSLATED

# Each step, in order, with the keys of the W&B file that it translates.
_STEPS = {
    add_parameters: ["parameters"],
    add_command: ["program", "command"],
    add_objectives: ["metric", "metrics"],
    add_sampler: ["method", "run_cap"],
    add_scheduler: ["early_terminate"],
}


def translate_wandb(path: Path) -> str:
    """The text of the sweep file for the W&B sweep at `path`."""
    document, draft = read_document(path), Draft()
    draft.note(f"{TRANSLATED} {path.name}.")
    draft.note(
        "Save it in the folder where you ran `wandb agent`: paths are relative to this file. "
        "The program must take its parameters from its arguments, since wandb.config is not filled."
    )
    with located(document):
        source = read_source(document, draft)
        for add in _STEPS:
            add(source, draft)
    draft.note_unused(source, [key for keys in _STEPS.values() for key in keys])
    return draft.text()
