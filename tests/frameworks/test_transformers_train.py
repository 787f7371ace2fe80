"""sweep.transformers.train, against the plain call."""

from pathlib import Path

import pytest
import torch
import transformers
from frameworks_support import checkpoints, trained
from trainers_support import LoneTrial

import sweep

tokens = torch.randint(20, (56, 6), generator=torch.Generator().manual_seed(0))
ROWS = [{"input_ids": row, "labels": row.sum() % 2} for row in tokens]
SIZES = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
Model = transformers.BertForSequenceClassification
pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def build(patience=None, eval_dataset=ROWS[40:], **options):
    """A Trainer with dropout and shuffling, of which a pass has five steps."""
    torch.manual_seed(1)
    model = Model(transformers.BertConfig(vocab_size=20, max_position_embeddings=6, **SIZES))
    options = {"learning_rate": 0.03, "disable_tqdm": True, "use_cpu": True} | options
    args = transformers.TrainingArguments("shared", **options)
    callbacks = [transformers.EarlyStoppingCallback(patience, 10)] if patience else []
    return transformers.Trainer(
        model, args, train_dataset=ROWS[:40], eval_dataset=eval_dataset, callbacks=callbacks
    )


def helper(ends=None, **options):
    def train(trial):
        sweep.transformers.train(trial, trainer := build(**options | trial.params))
        if ends is not None:
            ends.append(trainer)

    return train


def loss_of(folder):
    batch = torch.utils.data.default_collate(ROWS[40:])
    return Model.from_pretrained(folder)(**batch).loss.item()


def by_steps(steps, **options):
    return {"eval_strategy": "steps", "eval_steps": steps, "save_steps": steps, **options}


BY_EPOCH = {"eval_strategy": "epoch", "save_strategy": "epoch", "num_train_epochs": 5}
BEST = {"load_best_model_at_end": True, "save_total_limit": 1}
OPTIONS = {
    "by epoch": (BY_EPOCH, 5),
    "best at the end": (BY_EPOCH | BEST, 5),
    "early stopping": (BY_EPOCH | BEST | {"patience": 3}, 4),
    "plateau": (BY_EPOCH | BEST | {"lr_scheduler_type": "reduce_lr_on_plateau"}, 5),
    "accumulation": (BY_EPOCH | {"gradient_accumulation_steps": 2, "warmup_steps": 4}, 5),
    "by steps": (by_steps(5, num_train_epochs=5) | BEST, 5),
    "max_steps by steps": (by_steps(3, max_steps=15) | BEST, 5),
    "a share of max_steps": (by_steps(0.2, max_steps=20), 5),
    "max_steps as a limit": (BY_EPOCH | {"max_steps": 18}, 4),
}


@pytest.mark.parametrize(("options", "epochs"), OPTIONS.values(), ids=OPTIONS)
def test_a_trial_with_pauses_equals_the_plain_call(tmp_path, options, epochs):
    (plain := build(**options)).train()
    trial = trained(tmp_path, helper(ends := [], **options), 1, 3, minimize="eval_loss", epochs=5)
    losses = [row["eval_loss"] for row in plain.state.log_history if "eval_loss" in row]
    assert list(trial.column("eval_loss").values()) == pytest.approx(losses)
    assert list(trial.history) == list(range(1, epochs + 1))
    for _ in range(2):  # the second time with nothing left to train
        torch.testing.assert_close(ends[-1].model.state_dict(), plain.model.state_dict())
        assert trial.train().status == "complete"


@pytest.mark.parametrize("options", [{}, by_steps(2), by_steps(3, max_steps=999) | BEST])
def test_a_score_is_that_of_its_epochs_model(tmp_path, options):
    whole = trained(tmp_path / "whole", helper(**options), minimize="eval_loss", epochs=4)
    trial = trained(tmp_path, helper(**options), 2, minimize="eval_loss", epochs=4)
    assert list(trial.column("eval_loss")) == list(trial.column("loss")) == [1, 2, 3, 4]
    for epoch, score in trial.column("eval_loss").items():
        assert loss_of(checkpoints(trial)[epoch]) == pytest.approx(score)
        assert score == pytest.approx(whole.history[epoch]["eval_loss"])
    assert not list(tmp_path.glob("shared/*")) and not list(trial.dir.glob("output_dir*"))


def test_what_a_callback_writes_in_output_dir_is_kept(tmp_path):
    class Note(transformers.TrainerCallback):
        def on_evaluate(self, args, state, control, **_):
            Path(args.output_dir, f"note-{state.global_step}").touch()

    def train(trial):
        (trainer := build(**BY_EPOCH | BEST)).add_callback(Note)
        sweep.transformers.train(trial, trainer)

    trial = trained(tmp_path, train, 1, minimize="eval_loss", epochs=2)
    assert {path.name for path in trial.dir.glob("output_dir-*/*")} == {"note-5", "note-10"}


def test_several_evaluation_sets_or_none(tmp_path):
    train = helper(eval_dataset={"a": ROWS[40:48], "b": ROWS[48:]}, **BY_EPOCH)
    trial = trained(tmp_path / "two", train, 1, minimize="eval_b_loss", epochs=2)
    assert list(trial.column("eval_a_loss")) == list(trial.column("eval_b_loss")) == [1, 2]
    trial = trained(tmp_path / "none", helper(eval_dataset=None), minimize="loss")
    assert list(trial.column("loss")) == [1, 2, 3]


@pytest.mark.parametrize("options", [{}, by_steps(1, max_steps=2)])
def test_more_epochs_stretch_the_schedule(tmp_path, options):
    whole = trained(tmp_path / "whole", helper(**options), minimize="eval_loss", epochs=4)
    trial = trained(tmp_path, helper(**options), minimize="eval_loss", epochs=2).train(epochs=4)
    for epoch in (3, 4):
        assert trial.history[epoch]["learning_rate"] == whole.history[epoch]["learning_rate"]


def test_a_rate_that_pbt_changes_outlasts_the_checkpoint(tmp_path):
    keys = {"minimize": "eval_loss", "epochs": 3, "params": {"learning_rate": 0.01}}
    rate = trained(tmp_path / "whole", helper(), **keys).history[2]["learning_rate"]
    trial = LoneTrial(tmp_path, helper(), **keys).train(1).train(params={"learning_rate": 0.001})
    assert trial.history[2]["learning_rate"] == pytest.approx(rate / 10)


@pytest.mark.parametrize("options", [{}, by_steps(7, patience=2) | BEST], ids=["none", "patience"])
def test_an_added_evaluation_leaves_the_training_as_it_was(tmp_path, options):
    (plain := build(**options, num_train_epochs=6)).train()
    trained(tmp_path, helper(ends := [], **options), 1, 3, minimize="eval_loss", epochs=6)
    assert ends[-1].state.global_step == plain.state.global_step
    torch.testing.assert_close(ends[-1].model.state_dict(), plain.model.state_dict())
