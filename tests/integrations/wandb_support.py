import json
import textwrap
from dataclasses import dataclass

from sweep.integrations.wandb.translate import translate_wandb
from sweep.spec.file import read_sweep_file
from sweep.spec.schema import Spec

BASE = {
    "program": "train.py",
    "method": "random",
    "run_cap": 1,
    "metric": {"name": "loss", "goal": "minimize"},
    "parameters": {"x": {"values": [1, 2]}},
}


@dataclass
class Translation:
    text: str
    spec: Spec

    def said(self, key=None):
        """The comments above the line that starts with `key`, or at the top of the file."""
        comments = []
        for line in map(str.strip, self.text.splitlines()):
            if line.startswith("#"):
                comments.append(line[2:])
            elif line.startswith(f"{key}:") if key else not line:
                return " ".join(comments)
            else:
                comments = []
        raise KeyError(key)


def translate(folder, text="", **keys):
    """Translates `text` and `keys` (None removes one), with BASE for the keys that both lack."""
    text = textwrap.dedent(text).lstrip("\n")
    for key, value in (BASE | keys).items():
        if value is not None and f"\n{key}:" not in f"\n{text}":
            text += f"\n{key}: {json.dumps(value, ensure_ascii=False)}"
    (folder / "w.yaml").write_text(text)
    translated = translate_wandb(folder / "w.yaml")
    (folder / "s.yaml").write_text(translated)
    return Translation(translated, read_sweep_file(folder / "s.yaml").spec)
