"""From a W&B file to the text of a sweep file."""

from pathlib import Path

from sweep.integrations.wandb.command import add_command
from sweep.integrations.wandb.draft import Draft
from sweep.integrations.wandb.parameters import add_parameters
from sweep.integrations.wandb.search import add_objectives, add_sampler, add_scheduler
from sweep.integrations.wandb.source import left_out, read_source
from sweep.spec.document import read_document
from sweep.spec.file import located

_TRANSLATED = (
    "program",
    "command",
    "method",
    "metric",
    "metrics",
    "run_cap",
    "early_terminate",
    "parameters",
)


def translate_wandb(path: Path) -> str:
    document, draft = read_document(path), Draft()
    draft.note(f"Translated from the W&B sweep {path.name}.")
    draft.note(
        "Save it in the folder where you ran `wandb agent`: paths are relative to this file. "
        "The program must take its parameters from its arguments, since wandb.config is not filled."
    )
    with located(document):
        source = read_source(document, draft)
        for add in (add_parameters, add_command, add_objectives, add_sampler, add_scheduler):
            add(source, draft)
    for note in left_out(source, _TRANSLATED):
        draft.note(note)
    return draft.text()
