"""A Transformers program. Its one changed line is the call to `train`.

A tiny BERT learns whether a row of tokens has more large ones than small ones.
"""

import torch
from transformers import BertConfig, BertForSequenceClassification, Trainer, TrainingArguments

import sweep

tokens = torch.randint(20, (640, 9), generator=torch.Generator().manual_seed(0))
rows = [{"input_ids": row, "labels": int((row >= 10).sum() > 4)} for row in tokens]


def accuracy(prediction):
    return {"accuracy": (prediction.predictions.argmax(1) == prediction.label_ids).mean()}


def train(trial):
    config = BertConfig(
        vocab_size=20,
        hidden_size=16,
        intermediate_size=32,
        num_hidden_layers=1,
        num_attention_heads=2,
    )
    args = TrainingArguments(
        trial.dir, per_device_train_batch_size=32, seed=trial.seed, **trial.params
    )
    trainer = Trainer(
        BertForSequenceClassification(config),
        args,
        train_dataset=rows[:512],
        eval_dataset=rows[512:],
        compute_metrics=accuracy,
    )
    sweep.transformers.train(trial, trainer)
