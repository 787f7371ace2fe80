"""`nodes` with real DistributedDataParallel, on two hosts."""

import sys

from support import REPOSITORY

import sweep

sys.path.append(str(REPOSITORY / "tests" / "pools"))
from hosts import hosted_pair, hosted_project  # noqa: F401 (fixtures)
from ranks import assert_equal_and_learning, example, run_example

# Lightning's own sampler shuffles, and one process takes the batches that two would share.
LIGHTNING = """
import lightning, torch
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler

import sweep

class Module(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Dropout(DROPOUT), nn.Linear(16, 1))

    def training_step(self, batch):
        torch.rand(self.global_rank)  # so that each rank's generator is its own
        return nn.functional.mse_loss(self.net(batch[0]), batch[1])

    def validation_step(self, batch):
        self.log("val_loss", self.training_step(batch), sync_dist=True)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.05, momentum=0.9)

def train(trial):
    x = torch.randn(256, 8)
    rows = list(zip(x, x.sum(1, keepdim=True).tanh()))
    order = {"shuffle": True}
    if trial.nodes == 1:
        order = {"sampler": DistributedSampler(rows[:192], 1, 0, seed=trial.seed)}
    trainer = lightning.Trainer(
        strategy="ddp" if trial.nodes > 1 else "auto", devices=1, num_nodes=trial.nodes,
        enable_progress_bar=False, logger=lightning.pytorch.loggers.CSVLogger("logs"),
    )
    loaders = DataLoader(rows[:192], 32 // trial.nodes, **order), DataLoader(rows[192:], 16)
    sweep.lightning.fit(trial, trainer, Module(), *loaders)
"""
PRELOAD = ["torch", "lightning", "torch._dynamo"]

# A script as it would be written for torchrun, whose checkpoint has a part from each rank.
SCRIPT = """
import sys
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp

dist.init_process_group("gloo")
folder, epochs, rank = sys.argv[1], int(sys.argv[2]), dist.get_rank()
state = {f"total-{rank}": torch.zeros(1), "epoch": torch.zeros(1)}
if "--resume" in sys.argv:
    dcp.load(state, checkpoint_id=folder)
while state["epoch"] < epochs:
    state["epoch"] += 1
    state[f"total-{rank}"] += rank + 1
    dist.all_reduce(total := state[f"total-{rank}"].clone())
    dcp.save(state, checkpoint_id=folder)
    print(f"epoch {int(state['epoch'])} loss={float(sys.argv[3]) - total.item()}")
"""


def test_ddp_equals_one_process_whichever_rank_is_killed(project, pair):
    curves = run_example(project, "ddp", cluster=pair[1], preload=["torch", "torch._dynamo"])
    assert (sweep.load(project.study).best.dir / "address-1").read_text() == "10.9.0.1"
    plain = example("ddp.py").replace("nn.parallel.DistributedDataParallel", "")
    plain = plain.replace("torch.distributed.init_process_group", "")
    (alone,) = run_example(project, "ddp", plain, ["none"], nodes=1)
    assert_equal_and_learning(curves, alone)


def test_a_function_saves_with_torchs_own_sharded_checkpoints(project):
    code = """
        import torch
        import torch.distributed.checkpoint as dcp

        def train(trial):
            torch.distributed.init_process_group("gloo")
            state = {f"total-{trial.rank}": (total := torch.zeros(1))}
            if trial.checkpoint:
                dcp.load(state, checkpoint_id=trial.checkpoint)
                assert torch.load(trial.checkpoint / "one-name.pt") == total == trial.rank + 1

            def save(folder):
                dcp.save(state, checkpoint_id=folder)
                torch.save(total, folder / "one-name.pt")

            for _ in trial.epochs():
                trial.report(-total.add_(trial.rank + 1).item(), save=save)
    """
    project.write("ddp.py", code)
    project.write("s.yaml", example("ddp.yaml"))
    for epochs in (1, 2):
        project.run("--trials", 1, "--epochs", epochs)
    assert list(project.history.val_loss) == [-1, -2]
    assert [event["epoch"] for event in project.events("start")] == [0, 1]


def test_a_chief_that_returns_alone_does_not_leave_the_others_in_a_collective(project):
    project.write(
        "ddp.py", example("ddp.py") + "            if trial.rank == 0:\n                return\n"
    )
    project.write("s.yaml", example("ddp.yaml"))
    project.run("--trials", 1, expect=1)
    assert project.results.error[0].startswith("rank 0 ended before the others; rank 1: ")


def test_lightning_equals_one_process_whichever_rank_is_killed(project, pair):
    code, keys = LIGHTNING.replace("DROPOUT", "0"), {"preload": PRELOAD, "seed": 3}
    curves = run_example(project, "ddp", code, cluster=pair[1], **keys)
    (alone,) = run_example(project, "ddp", code, ["none"], nodes=1, **keys)
    assert_equal_and_learning(curves, alone)


def test_lightning_resumes_each_ranks_generator_inside_a_slurm_job(project, monkeypatch):
    for name in ("NTASKS", "NNODES", "JOB_ID"):
        monkeypatch.setenv(f"SLURM_{name}", "1")
    code = LIGHTNING.replace("DROPOUT", "0.3").replace("**order", "num_workers=1, **order")
    unbroken, resumed = run_example(project, "ddp", code, ["none", "other"], preload=PRELOAD)
    assert unbroken == resumed
    project.write("ddp.py", code.replace('"ddp"', '"ddp_fork"'))
    assert "needs Trainer(strategy=" in project.run("--fresh", expect=2)


def test_a_script_for_torchrun_pauses_and_resumes_its_sharded_checkpoint(project):
    project.write("script.py", SCRIPT)
    command = {"command": "python script.py {dir}/state {epochs} {x}", "resume_args": "--resume"}
    search = {
        "sampler": "grid",
        "params": {"x": [0, 1]},
        "scheduler": {"asha": {"reduction_factor": 2}},
    }
    preload = ["torch.distributed.checkpoint"]
    project.sweep(
        nodes=2, workers=2, minimize="loss", epochs=2, preload=preload, **command, **search
    )
    project.run()
    assert sorted(project.history.loss) == [-6, -3, -2]
    assert [event["epoch"] for event in project.events("start")] == [0, 0, 1]
