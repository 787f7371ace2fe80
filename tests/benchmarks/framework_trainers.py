"""The models that frameworks.py times. Each trains on one thread, through the call it is given."""

import functools
import json
import time
from pathlib import Path

import numpy as np


@functools.cache
def rows(count):
    random = np.random.default_rng(0)
    x = random.normal(size=(count, 20)).astype("float32")
    return x, (x[:, 0] * x[:, 1] + np.sin(x[:, 2]) + random.normal(size=count) / 2 > 0).astype(int)


def split(count):
    x, y = rows(count)
    return [(x[part], y[part]) for part in (slice(count * 4 // 5), slice(count * 4 // 5, None))]


@functools.cache
def matrices(count):
    import xgboost

    return [xgboost.DMatrix(*part, nthread=1) for part in split(count)]


def xgboost_model(call, params, epochs, count=10_000, **options):
    training, validation = matrices(count)
    params = {"objective": "binary:logistic", "nthread": 1, **params}
    call(params, training, epochs, evals=[(validation, "val")], verbose_eval=False, **options)


def lightgbm_model(call, params, epochs, count=10_000):
    import lightgbm

    training, validation = (lightgbm.Dataset(*part) for part in split(count))
    params = {"objective": "binary", "num_threads": 1, "verbosity": -1, **params}
    call(params, training, epochs, valid_sets=[validation], valid_names=["val"])


def lightning_model(call, params, epochs, count=8_000, callbacks=None):
    import lightning
    import torch
    from torch.utils.data import DataLoader, TensorDataset

    class Net(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            layers = torch.nn.Linear(20, 128), torch.nn.ReLU(), torch.nn.Linear(128, 2)
            self.layers = torch.nn.Sequential(*layers)

        def training_step(self, batch, index):
            return torch.nn.functional.cross_entropy(self.layers(batch[0]), batch[1])

        def validation_step(self, batch, index):
            self.log("val_loss", self.training_step(batch, index))

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters(), params["lr"])

    torch.set_num_threads(1)
    training, validation = (TensorDataset(*map(torch.tensor, part)) for part in split(count))
    trainer = lightning.Trainer(
        max_epochs=epochs,
        callbacks=callbacks,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        num_sanity_val_steps=0,
    )
    call(trainer, Net(), DataLoader(training, 32, shuffle=True), DataLoader(validation, 512))


def transformers_model(call, params, epochs, count=2_000):
    import torch
    import transformers

    torch.set_num_threads(1)
    training, validation = (
        [
            {"input_ids": torch.tensor(abs(x) * 4).long(), "labels": y}
            for x, y in zip(*part, strict=True)
        ]
        for part in split(count)
    )
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2}
    config = transformers.BertConfig(vocab_size=32, num_hidden_layers=1, **sizes)
    args = transformers.TrainingArguments(
        "plain", num_train_epochs=epochs, eval_strategy="epoch", disable_tqdm=True, **params
    )
    model = transformers.BertForSequenceClassification(config)
    call(transformers.Trainer(model, args, train_dataset=training, eval_dataset=validation))


def plain_call(framework):
    if framework == "lightning":
        return lambda trainer, *args: trainer.fit(*args)
    if framework == "transformers":
        return lambda trainer: trainer.train()
    return __import__(framework).train


def helper_call(framework, trial):
    import sweep

    module = getattr(sweep, framework)
    return functools.partial(module.fit if framework == "lightning" else module.train, trial)


def configuration(framework, number):
    """The random parameters of that trial, which are the same for every tool."""
    a, b, c = np.random.default_rng(number).random(3).tolist()
    if framework == "lightning":
        return {"lr": 1e-4 * 1000**a}
    return {"eta": 0.005 * 100**a, "subsample": 0.5 + b / 2, "lambda": 0.1 * 100**c}


def lightning_trial(trial):
    params = configuration("lightning", trial.number)
    lightning_model(helper_call("lightning", trial), params, trial.budget)


def xgboost_trial(trial):
    params = configuration("xgboost", trial.number)
    xgboost_model(helper_call("xgboost", trial), params, trial.budget)


def timed_trial(trial):
    """Times the helper in odd trials and the plain call in even ones, in the same worker."""
    framework, is_helper = trial.params["framework"], trial.params["run"] % 2
    call = helper_call(framework, trial) if is_helper else plain_call(framework)

    def timed_call(*args, **kwargs):
        started = time.perf_counter(), time.process_time()
        call(*args, **kwargs)
        seconds = time.perf_counter() - started[0], time.process_time() - started[1]
        with Path("calls.jsonl").open("a") as file:
            print(json.dumps([is_helper, *seconds]), file=file)

    globals()[f"{framework}_model"](timed_call, trial.params["model"], trial.budget)
    return None if is_helper else 1
