"""Finding the checkpoint that a trial goes on from, and the reports that the journal missed."""

from dataclasses import dataclass

from sweep.protocol import Report
from sweep.store.checkpoints import Checkpoint, list_checkpoints
from sweep.store.paths import TrialPaths


@dataclass(frozen=True)
class ResumePoint:
    checkpoint: Checkpoint | None
    missed: list[Report]
    unusable: list[Checkpoint]  # newer than `checkpoint`, but damaged or cut off from history

    @property
    def position(self) -> tuple[int, int]:
        return (self.checkpoint.epoch, self.checkpoint.step) if self.checkpoint else (0, 0)


def find_resume_point(paths: TrialPaths, journal_epoch: int, journal_attempt: int) -> ResumePoint:
    """Reads only. The journal knows the trial up to that epoch of that attempt."""
    checkpoints = list_checkpoints(paths)
    usable: list[tuple[Checkpoint, list[Report]]] = []
    known = journal_epoch
    for checkpoint in checkpoints:
        reports = []
        if checkpoint.epoch > journal_epoch or checkpoint.attempt > journal_attempt:
            if not checkpoint.is_intact():
                continue
            manifest = checkpoint.manifest() or {}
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
