"""Generated: random piano rolls, rendered as noisy spectrograms with one bin for each semitone."""

from typing import Any

import numpy as np

REVISION = 1
CLIPS = {"train": 600, "validation": 100, "test": 100}
FRAMES, PITCHES, NOTES = 32, 24, 8
OVERTONES = [0, 12, 19, 24]  # semitones above the note; they fall on other notes' bins
BINS = PITCHES + OVERTONES[-1]


def load() -> dict[str, Any]:
    """Spectrograms, each with its `onset` and `frame` rolls."""
    random = np.random.default_rng(0)
    return {name: _render(count, random) for name, count in CLIPS.items()}


def _render(count: int, random: np.random.Generator) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    onsets, frames, loudness = np.zeros((3, count, FRAMES, PITCHES), np.float32)
    for clip in np.repeat(range(count), NOTES):
        pitch, start = random.integers(PITCHES), random.integers(FRAMES - 2)
        held = np.arange(FRAMES)[start : start + random.integers(3, 12)]
        onsets[clip, start, pitch] = frames[clip, held, pitch] = 1
        loudness[clip, held, pitch] = random.uniform(0.4, 1) * 0.85 ** (held - start)
    partials = sum(np.eye(PITCHES, BINS, up) / (1 + i) for i, up in enumerate(OVERTONES))
    leakage = np.eye(BINS) + 0.25 * (np.eye(BINS, k=1) + np.eye(BINS, k=-1))
    hammers = 0.05 * onsets.sum(axis=-1, keepdims=True)  # a click across the whole spectrum
    noise = random.rayleigh(0.04, (count, FRAMES, BINS))
    spectrograms = np.log1p(10 * (loudness @ partials @ leakage + hammers + noise))
    return spectrograms.astype(np.float32), {"onset": onsets, "frame": frames}
