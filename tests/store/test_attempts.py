"""Two attempts at one trial, as when a cluster starts it again while the first still lives."""

import shutil

import pytest

from sweep.store.checkpoints import Attempt, Superseded, list_checkpoints
from sweep.store.paths import TrialPaths


@pytest.fixture
def paths(tmp_path):
    return TrialPaths(tmp_path / "trial")


def fill(folder):
    folder.mkdir(parents=True, exist_ok=True)  # as many libraries' savers do
    (folder / "weights").write_text("1")


def save(attempt, epoch, how=fill):
    return attempt.save(how, epoch, 0, epoch - 1, [], False)


def saved(paths):
    return [(c.epoch, c.attempt) for c in list_checkpoints(paths) if c.is_intact()]


def test_an_attempt_starts_only_once_and_never_after_a_later_one(paths):
    second = Attempt(paths, 2)
    for _ in range(2):
        for number in (1, 2):
            with pytest.raises(Superseded):
                Attempt(paths, number)
        save(second, len(saved(paths)) + 1)
        second.release()
    assert saved(paths) == [(1, 2), (2, 2)]


@pytest.mark.parametrize("moment", ["before the save", "before the fill", "after the fill"])
def test_an_attempt_that_was_taken_over_publishes_nothing(paths, moment):
    first = Attempt(paths, 1)
    save(first, 1)

    def take_over(now):
        if now == moment:
            assert Attempt(paths, 2).took_over

    def slow_fill(folder):
        take_over("before the fill")
        fill(folder)
        take_over("after the fill")

    take_over("before the save")
    with pytest.raises(Superseded):
        save(first, 2, slow_fill)
    assert saved(paths) == [(1, 1)]
    assert sorted(path.name for path in paths.root.iterdir()) == [".attempt-2", "checkpoints"]


def test_a_trainer_may_clear_its_own_folder(paths):
    attempt = Attempt(paths, 1)
    shutil.rmtree(paths.root)
    save(attempt, 1)
    assert saved(paths) == [(1, 1)]


def test_what_a_killed_attempt_left_is_cleared(paths):
    fill(paths.root / ".attempt-1" / "epoch-0001_attempt-1")
    fill(paths.root / ".attempt-2.aside")
    Attempt(paths, 3).release()
    assert not list(paths.root.iterdir())
