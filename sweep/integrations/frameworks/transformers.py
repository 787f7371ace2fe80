"""`sweep.transformers.train`: the `train` of Hugging Face's Trainer, for one trial."""

import copy
import math
import shutil
import tempfile
from contextlib import suppress

import transformers
from transformers.trainer_utils import IntervalStrategy, SaveStrategy, TrainOutput

from sweep.integrations.frameworks import calls
from sweep.integrations.frameworks.transformers_reporter import NothingLeft, Reporter
from sweep.worker.trial import Trial

_OUTPUT = "output_dir-"


def train(
    trial: Trial,
    trainer: transformers.Trainer,
    resume_from_checkpoint: str | bool | None = None,
    ignore_keys_for_eval: list[str] | None = None,
) -> TrainOutput:
    """`trainer.train()`, which also evaluates, reports, saves, resumes and stops.

    An epoch is a pass over the data or, for a Trainer that has `max_steps` and evaluates by steps,
    `eval_steps` steps. The sweep file's `epochs` says how many there are. A checkpoint is a folder
    that `from_pretrained` reads.
    """
    calls.begin(trial, "sweep.transformers.train")
    if resume_from_checkpoint:
        raise calls.refusal(
            "leave `resume_from_checkpoint` out of sweep.transformers.train, which resumes from "
            "the trial's own checkpoint. To start from a trained model, use from_pretrained."
        )
    if trainer.args.world_size > 1:
        raise calls.refusal(
            "sweep.transformers.train trains in one process. Run a program that needs several "
            "as a `command`."
        )
    _tidy(trial)
    own_args = trainer.args  # which a worker's trials may share
    args = trainer.args = copy.copy(own_args)
    args.output_dir = tempfile.mkdtemp(prefix=_OUTPUT, dir=trial.dir)
    # The reporter says when to save. With this strategy the Trainer tracks its best model.
    args.save_strategy, args.save_only_model, args.save_total_limit = (
        SaveStrategy.EPOCH,
        False,
        None,
    )
    args.restore_callback_states_from_checkpoint = True
    args.eval_on_start = args.eval_on_start and not trial.epoch
    reporter = Reporter(trial, trainer, _set_length(trial, args), ignore_keys_for_eval)
    trainer.add_callback(reporter)
    try:
        start = reporter.folder_to_resume()
        return trainer.train(start and str(start), ignore_keys_for_eval=ignore_keys_for_eval)
    except NothingLeft:
        trainer.is_in_train = False
        return TrainOutput(trainer.state.global_step, math.nan, {})
    finally:
        trainer.remove_callback(reporter)
        trainer.args = own_args
        trainer.state.best_model_checkpoint = reporter.saved_best()
        _tidy(trial)


def _tidy(trial: Trial) -> None:
    """Removes the models from each attempt's `output_dir`, and leaves what callbacks wrote."""
    for output in trial.dir.glob(f"{_OUTPUT}*"):
        for model in output.glob("checkpoint[-_]*"):
            shutil.rmtree(model, ignore_errors=True)
        with suppress(OSError):
            output.rmdir()


def _set_length(trial: Trial, args: transformers.TrainingArguments) -> int | None:
    """Gives `args` the sweep file's budget. Returns the steps of an epoch, or None for a pass."""
    if args.max_steps <= 0 or args.eval_strategy != IntervalStrategy.STEPS:
        args.num_train_epochs = calls.budget(trial, "num_train_epochs", args.num_train_epochs)
        return None
    is_share = args.eval_steps < 1
    args.eval_steps = math.ceil(args.eval_steps * (args.max_steps if is_share else 1))
    if trial.budget is not None:
        calls.budget(trial, "max_steps / eval_steps", args.max_steps / args.eval_steps)
        args.max_steps = trial.budget * args.eval_steps
    return args.eval_steps
