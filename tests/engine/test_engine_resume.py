"""Going on from a checkpoint: whole epochs, part-way, in streams, and from another trial."""

import shutil

import numpy as np
import pytest
from engine_support import Worker, assert_close, assert_same, budget, only_tensorflow

from sweep.engine import loop
from sweep.errors import InputError
from sweep.store.weights import read_arrays

DATA, STREAM = "nets.py:load", "nets.py:stream"
ADAM = {"lr": 0.02, "batch_size": 16, "schedule": "half_life", "clip_norm": 1.0}
METRICS = ("loss", "accuracy", "val_loss", "grad_norm", "learning_rate")


@pytest.fixture
def step_by_step(monkeypatch):
    monkeypatch.setattr(loop, "CHUNK_SECONDS", 1e-9)


@pytest.mark.parametrize(
    ("network", "data", "extra"),
    [
        ("augmented", DATA, {}),
        ("noisy", DATA, {"steps_per_epoch": 7}),
        ("recurrent", DATA, {}),
        pytest.param("noisy", STREAM, {}, marks=only_tensorflow),
    ],
    ids=["augmented", "xla", "recurrent", "stream"],
)
def test_a_halt_inside_an_epoch_resumes_bit_for_bit(
    tmp_path, monkeypatch, step_by_step, network, data, extra
):
    worker = Worker(tmp_path, f"nets.py:{network}", data, **budget(xla=bool(extra)))
    params = ADAM | extra
    worker.train(1, broken=params)
    worker.train(3, halt_at=4, broken=params)
    assert worker.ended["broken"].status == "interrupted"
    assert worker.checkpoints("broken")[-1].epoch == 1
    assert worker.checkpoints("broken")[-1].step > 0
    monkeypatch.setattr(loop, "CHUNK_SECONDS", 10)
    assert_same(worker.train(3, whole=params), worker.train(3, broken=params))
    for metric in METRICS:
        assert worker.column("broken", metric) == worker.column("whole", metric)


def test_a_timed_checkpoint_is_saved_inside_an_epoch(tmp_path, step_by_step):
    worker = Worker(tmp_path, "logreg", DATA, checkpoints={"every": "0.001ms"})
    worker.train(1, trial=ADAM)
    assert [(c.epoch, c.step) for c in worker.checkpoints("trial")][-3:] == [(0, 3), (0, 4), (1, 0)]


@pytest.fixture(scope="module")
def worker(tmp_path_factory):
    return Worker(tmp_path_factory.mktemp("study"), "nets.py:noisy", DATA)


def test_a_stacked_trial_resumes_alone_or_in_another_stack(worker, step_by_step):
    other = {**ADAM, "lr": 0.1}
    worker.train(1, moved=ADAM, left=other)
    worker.train(2, halt_at=4, left=other, moved=ADAM)
    assert worker.checkpoints("moved")[-1].step == worker.checkpoints("left")[-1].step > 0
    assert_close(worker.train(3, moved=ADAM), worker.train(3, unmoved=ADAM))


def test_a_changed_rate_is_in_force_after_a_resume(worker):
    before = worker.train(1, child=ADAM)["dense_1/kernel"]
    assert np.array_equal(worker.train(2, child={**ADAM, "lr": 0})["dense_1/kernel"], before)


def test_weights_and_their_slots_are_restored_by_order(tmp_path):
    worker = Worker(tmp_path, "nets.py:named", DATA)
    worker.train(1, renamed=ADAM)
    second = ADAM | {"name": "second"}
    assert_same(worker.train(2, renamed=second), worker.train(2, unbroken=second))


def test_patience_survives_a_resume_and_stops_one_trial(tmp_path):
    worker, stuck = Worker(tmp_path, "logreg", DATA), {"lr": 0, "patience": 3}
    for epochs in (3, 6):
        worker.train(epochs, stuck=stuck, learning={"patience": 3})
    assert (len(worker.history["stuck"]), worker.ended["stuck"].early) == (4, True)
    assert len(worker.history["learning"]) == 6


@only_tensorflow
def test_a_stream_gives_every_example_and_goes_on_between_short_epochs(tmp_path):
    whole = {"batch_size": 70, "optimizer": "sgd", "lr": 0.5}
    streamed, held = (
        Worker(tmp_path / "s", "logreg", STREAM),
        Worker(tmp_path / "h", "logreg", DATA),
    )
    assert_close(
        streamed.train(3, trial=whole, other={**whole, "lr": 1}), held.train(3, trial=whole)
    )
    # Five batches make a pass: as one epoch, as 3 and the 2 that are left, or as exactly 5.
    small = {**whole, "batch_size": 14}
    passes = streamed.train(2, passes=small)
    streamed.train(1, threes={**small, "steps_per_epoch": 3})
    assert_same(streamed.train(4, threes={**small, "steps_per_epoch": 3}), passes)
    assert_same(streamed.train(2, fives={**small, "steps_per_epoch": 5}), passes)


@only_tensorflow
def test_a_streams_order_does_not_depend_on_the_trials_before(tmp_path):
    worker = Worker(tmp_path, "logreg", STREAM)
    first = worker.train(1, first=ADAM)
    worker.train(1, seed=1, between=ADAM)
    assert_same(worker.train(1, again=ADAM), first)


@only_tensorflow
def test_an_endless_stream_needs_steps_per_epoch(tmp_path):
    endless = {"name": STREAM, "endless": True}
    with pytest.raises(InputError, match="steps_per_epoch"):
        Worker(tmp_path, "logreg", endless)
    worker = Worker(tmp_path, "logreg", endless, params={"steps_per_epoch": 4})
    worker.train(3, trial={"steps_per_epoch": 4})
    assert worker.column("trial", "val_loss") == sorted(worker.column("trial", "val_loss"))[::-1]


def test_init_from_applies_only_without_a_checkpoint(tmp_path):
    source = Worker(tmp_path / "source", "nets.py:plain", DATA)
    trained = source.train(2, trial={"lr": 0.1})
    start = str(source.checkpoints("trial")[-1].path)
    warm = Worker(tmp_path / "warm", "nets.py:plain", DATA, init_from=start)
    assert_same(warm.train(1, frozen={"lr": 0}), trained)
    moved = warm.train(1, moving={"lr": 0.1})
    assert_same(warm.train(2, moving={"lr": 0}), moved)
    with pytest.raises(InputError, match=r"dense/kernel has shape \(6, 5\) .* but \(6, 7\)"):
        Worker(tmp_path / "wide", "nets.py:plain", DATA, init_from=start, params={"units": 7})


def test_every_trial_starts_from_the_same_weights(tmp_path):
    def worker():
        return Worker(tmp_path / "warm", "nets.py:plain", DATA, init_from=str(start))

    source, start = Worker(tmp_path / "source", "nets.py:plain", DATA), tmp_path / "start"
    workers = []
    for epochs in (1, 2):  # the source trains on between the starts of two workers
        trained = source.train(epochs, trial={"lr": 0.1})
        shutil.copytree(source.checkpoints("trial")[-1].path, start, dirs_exist_ok=True)
        workers.append(worker())
    assert_same(workers[1].train(1, first={"lr": 0}), trained)
    assert_same(workers[0].train(1, second={"lr": 0}), trained)
    shutil.rmtree(start)
    assert_same(worker().train(1, third={"lr": 0}), trained)


def test_reshaping_is_opt_in(tmp_path):
    import keras

    from sweep.engine.warm_start import WarmStart
    from sweep.store.paths import StudyPaths
    from sweep.store.weights import write_arrays

    write_arrays(tmp_path, {"weights/w": np.arange(6.0).reshape(2, 3)})
    wanted = {"weights/w": keras.Variable(np.zeros((3, 2), "float32"))}
    with pytest.raises(InputError, match="reshape: true"):
        WarmStart(".", tmp_path, StudyPaths(tmp_path)).weights_for(wanted)
    reshaped = WarmStart({"path": ".", "reshape": True}, tmp_path, StudyPaths(tmp_path))
    assert reshaped.weights_for(wanted)["weights/w"].tolist() == [[0, 1], [2, 3], [4, 5]]


def test_a_mean_that_a_partway_checkpoint_lacks_is_unknown_for_that_epoch(tmp_path, monkeypatch):
    worker = Worker(tmp_path, "logreg", {"name": "nets.py:load", "labels": "numbers"})
    worker.train(2, halt_at=3, trial={"batch_size": 4})
    assert worker.checkpoints("trial")[-1].step

    def without_it(folder):
        arrays, notes = read_arrays(folder)
        del arrays["totals/abs_error"]
        return arrays, notes

    monkeypatch.setattr("sweep.engine.stack.read_arrays", without_it)
    worker.train(2, trial={"batch_size": 4})
    assert list(np.isnan(worker.column("trial", "abs_error"))) == [True, False]
    assert worker.ended["trial"].status == "paused"
