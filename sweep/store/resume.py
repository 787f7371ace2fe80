"""Finding the checkpoint that a trial goes on from, and the reports that the journal missed."""

from collections.abc import Container
from dataclasses import dataclass

from sweep.protocol import Report
from sweep.store.checkpoints import Checkpoint, list_checkpoints
from sweep.store.paths import TrialPaths


@dataclass(frozen=True)
class ResumePoint:
    """Where a trial goes on from."""

    checkpoint: Checkpoint | None
    missed: list[Report]  # which the checkpoints hold and the journal does not
    unusable: list[Checkpoint]  # newer than `checkpoint`, but damaged or cut off from history

    @property
    def position(self) -> tuple[int, int]:
        return (self.checkpoint.epoch, self.checkpoint.step) if self.checkpoint else (0, 0)


def find_resume_point(
    paths: TrialPaths,
    journal_epoch: int,
    journal_attempt: int,
    void: int = 0,
    runs: Container[float] | None = None,
) -> ResumePoint:
    """Finds where a trial goes on from, and changes nothing.

    The journal knows the trial up to `journal_epoch` of `journal_attempt`. Checkpoints up to the
    attempt `void` do not count. Nor do those of a run that is not among `runs`: the journal was
    replaced, so nothing says what code made them.
    """
    checkpoints = [each for each in list_checkpoints(paths) if each.attempt > void]
    usable: list[tuple[Checkpoint, list[Report]]] = []
    known = journal_epoch
    for checkpoint in checkpoints:
        reports = []
        if checkpoint.epoch > journal_epoch or checkpoint.attempt > journal_attempt:
            if not checkpoint.is_intact():
                continue
            manifest = checkpoint.manifest() or {}
            if runs is not None and (run := manifest.get("run")) and run not in runs:
                continue
            if manifest["since"] > known:
                break
            reports = [Report(*report) for report in manifest["reports"]]
            if checkpoint.attempt <= journal_attempt:
                reports = [report for report in reports if report.epoch > journal_epoch]
            known = checkpoint.epoch
        usable.append((checkpoint, reports))
    # Those that supplied reports were verified above.
    while usable and not (usable[-1][1] or usable[-1][0].is_intact()):
        usable.pop()
    chosen = usable[-1][0] if usable else None
    return ResumePoint(
        chosen,
        [report for _, reports in usable for report in reports],
        [checkpoint for checkpoint in checkpoints if chosen is None or checkpoint > chosen],
    )


def resume_point_before(paths: TrialPaths, epoch: int, void: int) -> ResumePoint:
    """Where to go on from, to train `epoch` again."""
    earlier = (c for c in list_checkpoints(paths)[::-1] if c.epoch < epoch and c.attempt > void)
    return ResumePoint(next((each for each in earlier if each.is_intact()), None), [], [])
