"""A Lightning program. Its one changed line is the call to `fit`."""

import lightning
import torch
from sklearn.datasets import load_digits
from torch.utils.data import DataLoader, TensorDataset

import sweep

x, y = load_digits(return_X_y=True)
x, y = torch.tensor(x / 16, dtype=torch.float32), torch.tensor(y)


class Net(lightning.LightningModule):
    def __init__(self, lr, units):
        super().__init__()
        self.save_hyperparameters()
        layers = torch.nn.Linear(64, units), torch.nn.ReLU(), torch.nn.Linear(units, 10)
        self.layers = torch.nn.Sequential(*layers)

    def forward(self, x):
        return self.layers(x)

    def training_step(self, batch, index):
        loss = torch.nn.functional.cross_entropy(self(batch[0]), batch[1])
        self.log("loss", loss, on_step=False, on_epoch=True)
        return loss

    def validation_step(self, batch, index):
        self.log("val_accuracy", (self(batch[0]).argmax(1) == batch[1]).float().mean())

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), self.hparams.lr)


def train(trial):
    training = DataLoader(TensorDataset(x[:1400], y[:1400]), batch_size=64, shuffle=True)
    validation = DataLoader(TensorDataset(x[1400:], y[1400:]), batch_size=400)
    trainer = lightning.Trainer(logger=False, enable_checkpointing=False, enable_progress_bar=False)
    sweep.lightning.fit(trial, trainer, Net(**trial.params), training, validation)
