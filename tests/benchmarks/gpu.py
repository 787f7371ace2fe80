"""Whole studies on one GPU with `backend: jax`, beside Optuna with Keras `fit` on JAX.

    python tests/benchmarks/gpu.py [--rehearse] [--data FOLDER] [PART ...]

It runs this checkout, installed or not, and needs sweep's dependencies, JAX for CUDA and 15 GB of
temporary space, but neither TensorFlow nor a network. Each study is timed from start to exit.
sweep's compilation cache starts empty, and the peer's is filled beforehand. The exit status is 1 if
a ratio misses its target or a resumed study differs from an unbroken one.
"""

import argparse
import compileall
import gzip
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from gpu_phases import timed_in_phases
from gpu_resume import resumes_exactly, wide_stack_resumes
from peers import sweep_command, timed
from ruamel.yaml import YAML
from workloads import LR

REPOSITORY = Path(__file__).resolve().parents[2]
DEBIAN = Path("/usr/share/datasets/fashion-mnist")
PEER_PROCESSES = 16
MIXED = {
    "width": {"int": [32, 256]},
    "dropout": {"float": [0, 0.5]},
    "optimizer": ["momentum", "rmsprop", "adam"],
}
# The model, its trials, its parameters beside `lr`, and the ratio to reach.
STUDIES = {
    "mlp": ("mlp", 256, {}, 3.5),
    "many": ("mlp", 2048, {}, 10),
    "mixed": ("mlp", 512, MIXED, 8),
    "cnn": ("cnn", 256, {"filters": 8, "units": 32}, 2),
}
CHECKS = {"kill": wide_stack_resumes, "exact": resumes_exactly}


def use_checkout():
    """Makes this process and its children import this checkout, compiled as an installed one is."""
    for folder in ("sweep", "models"):
        compileall.compile_dir(REPOSITORY / folder, quiet=1)
    sys.path.insert(0, str(REPOSITORY))
    paths = [REPOSITORY, Path(__file__).resolve().parent, os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(str(path) for path in paths if path)
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


def use_one_device(on_cpu):
    if on_cpu:
        os.environ.update(JAX_PLATFORMS="cpu", CUDA_VISIBLE_DEVICES="")
    else:
        first = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
        os.environ["CUDA_VISIBLE_DEVICES"] = first
    code = "import jax; d = jax.devices()[0]; print(d.platform, d.device_kind, jax.__version__)"
    platform, *device, version = subprocess.check_output([sys.executable, "-c", code]).split()
    if platform != b"gpu" and not on_cpu:
        sys.exit(
            "JAX sees no GPU. Install the `jax-cuda` extra, or try the benchmark with --rehearse."
        )
    print(f"{b' '.join(device).decode()}, {os.cpu_count()} cores, JAX {version.decode()}")


def write_images(folder, count):
    """Files in Fashion-MNIST's form: `count` noisy copies of ten patterns, and a sixth to test."""
    folder.mkdir()
    random = np.random.default_rng(0)
    patterns = random.integers(64, size=(10, 28, 28), dtype=np.uint8)
    for part, size in {"train": count, "t10k": count // 6}.items():
        labels = random.integers(10, size=size, dtype=np.uint8)
        images = patterns[labels] + random.integers(192, size=(size, 28, 28), dtype=np.uint8)
        for name, array in {"images-idx3": images, "labels-idx1": labels}.items():
            header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
            content = gzip.compress(header + array.tobytes(), 1)
            (folder / f"{part}-{name}-ubyte.gz").write_bytes(content)
    return folder


class Benchmark:
    """The studies on Fashion-MNIST's files in `images`. A rehearsal makes each of them tiny."""

    def __init__(self, images, is_rehearsal):
        self._data = {"name": "fashion_mnist", "path": str(images)}
        self._is_rehearsal = is_rehearsal

    def study(self, model, trials, params, **keys):
        """The keys of a sweep file."""
        study = {"model": model, "data": self._data, "backend": "jax", "sampler": "random"}
        study |= {"trials": trials, "epochs": 5, "params": {"batch_size": 100} | LR | params}
        study |= keys if "minimize" in keys else {"maximize": "val_accuracy"} | keys
        if self._is_rehearsal:  # on a CPU, only a number makes stacks as a GPU's are
            study |= {"trials": min(trials, 4), "workers": 1}
            study |= {"stack": keys.get("stack", 4)} if trials > 1 else {}
        return study

    def single_trials(self):
        """A study of one trial for each shipped network, with what its sweep file fixes."""
        for path in sorted(REPOSITORY.glob("sweeps/*.yaml")):
            keys = YAML(typ="safe").load(path)
            if keys.get("model") == path.stem.removeprefix("fashion_"):
                fixed = {
                    name: entry
                    for name, entry in keys["params"].items()
                    if isinstance(entry, int | float) or "value" in entry
                    if not name.startswith("decay_")  # the peer has no schedules
                }
                own = {key: keys[key] for key in keys.keys() & {"maximize", "minimize", "epochs"}}
                own["data"] = self._data if keys["data"] == "fashion_mnist" else keys["data"]
                yield path.stem, self.study(keys["model"], 1, {"lr": 1e-3} | fixed, **own)

    def compare(self, name, study, target, folder):
        """Times a study both ways, and says whether sweep is `target` times as fast."""
        import sweep

        study = study | ({"epochs": 2} if self._is_rehearsal else {})
        cache = f"JAX_COMPILATION_CACHE_DIR={folder / 'cache'}"
        (folder / "cache").mkdir(parents=True)
        command = ["env", cache, *sweep_command(folder / "cold", **study)]
        ours, phases = timed_in_phases(command, folder / "cold")
        result = sweep.load(folder / "cold/runs/s")
        epochs, best = len(result.history), result.best.score
        shutil.rmtree(folder / "cold")
        warm = timed(["env", cache, *sweep_command(folder / "warm", **study)], folder / "warm")
        shutil.rmtree(folder / "warm")
        theirs, their_best = self._time_peer(study, folder)
        is_whole = epochs == study["trials"] * study["epochs"]
        is_met = is_whole and (self._is_rehearsal or theirs / ours >= target)
        print(
            f"{name}: {theirs / ours:.1f}x, for a target of {target}x{'' if is_met else ', MISSED'}"
        )
        print(f"  Optuna with Keras fit: {theirs:.1f} s, best {their_best:.4f}")
        print(f"  sweep: {ours:.1f} s, best {best:.4f}, {epochs} epochs. Warm cache: {warm:.1f} s")
        print("".join(f"    {line}\n" for line in phases), end="")
        return is_met

    def _time_peer(self, study, folder):
        processes = min(2 if self._is_rehearsal else PEER_PROCESSES, study["trials"])
        study = study | {"workers": processes}
        command = [
            sys.executable,
            Path(__file__).resolve().with_name("gpu_peer.py"),
            folder / "peer",
        ]
        # Its draws are the same each time, so one epoch of each compiles all that it will need.
        has_one_shape = not study["params"].keys() >= MIXED.keys()
        warming = study | {"epochs": 1} | ({"trials": processes} if has_one_shape else {})
        timed([*command, json.dumps(warming)], folder / "warming")
        seconds = timed([*command, json.dumps(study)], folder / "timed")
        return seconds, json.loads((folder / "timed/best.json").read_text())

    def run(self, part):
        """Yields whether each study of a part passes."""
        if part in CHECKS:
            with tempfile.TemporaryDirectory() as folder:
                yield CHECKS[part](self.study, Path(folder))
            return
        if part in STUDIES:
            studies = [(part, self.study(*STUDIES[part][:3]), STUDIES[part][3])]
        else:
            studies = [(f"one trial of {name}", keys, 1) for name, keys in self.single_trials()]
        for name, study, target in studies:
            with tempfile.TemporaryDirectory() as folder:
                yield self.compare(name, study, target, Path(folder))


def main():
    parts = [*STUDIES, "single", *CHECKS]
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(parts)}")
    parser.add_argument("--data", type=Path, help="the folder of Fashion-MNIST's four IDX files")
    parser.add_argument("--rehearse", action="store_true", help="tiny studies on the CPU")
    given = parser.parse_args()
    if unknown := set(given.parts) - set(parts):
        parser.error(f"{min(unknown)} is not one of {', '.join(parts)}")
    sys.stdout.reconfigure(line_buffering=True)
    use_one_device(given.rehearse)
    use_checkout()
    with tempfile.TemporaryDirectory() as root:
        images = given.data.resolve() if given.data else DEBIAN
        if given.rehearse:
            print("This is a rehearsal, whose times mean nothing.")
            images = write_images(Path(root, "images"), 1200)
        elif not given.data and not DEBIAN.is_dir():
            print(
                "Fashion-MNIST is not here, so generated images of the same size stand in for it."
            )
            images = write_images(Path(root, "images"), 60_000)
        benchmark = Benchmark(images, given.rehearse)
        passed = [passes for part in given.parts or parts for passes in benchmark.run(part)]
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
