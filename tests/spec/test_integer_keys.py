import json

import pytest
import yaml

import sweep
from sweep.errors import InputError
from sweep.spec.domains import canonical
from sweep.spec.schema import Spec

CHOICES = [{0: 1, 1: 5}, {"0": 1, "1": 5}, {0: [{7: None}], "rest": 2}, {"$pairs": 1}]


def test_keys_keep_their_types_through_a_resume(project):
    project.write(
        "f.py",
        """
        def train(trial):
            with open("seen.txt", "a") as file:
                print(trial.params["w"], file=file)
            for epoch in trial.epochs():
                trial.report(trial.number)
        """,
    )
    head = "function: f.py:train\nminimize: loss\nsampler: grid\nworkers: 1\n"
    for epochs in (1, 2):
        project.write("s.yaml", f"{head}epochs: {epochs}\nparams:\n  w: {CHOICES}\n")
        project.write("s.yaml", (project.root / "s.yaml").read_text().replace("None", "null"))
        project.run()
    seen = (project.root / "seen.txt").read_text().splitlines()
    assert sorted(seen) == sorted(map(str, CHOICES * 2))
    assert [yaml.safe_load(text) for text in project.results["w"]] == CHOICES
    assert project.results["dir"].nunique() == 4
    assert sweep.load(project.study).best.params == {"w": {0: 1, 1: 5}}
    assert json.loads(project.cli("best", "s.yaml", "--json"))["params"] == {"w": CHOICES[1]}
    project.cli("report", "s.yaml")


def test_values_without_integer_keys_keep_their_identity():
    assert canonical({"b": [1, {"0": 1.0}], "a": "é"}) == '{"a":"é","b":[1,{"0":1.0}]}'
    assert canonical({1: 5, 0: 1}) == canonical({0: 1, 1: 5})


def test_a_bare_mapping_is_fixed_unless_its_keys_are_text():
    def fixed(entry):
        return Spec(function="f", minimize="loss", trials=1, params={"w": entry}).space.fixed["w"]

    assert fixed({0: 1, 1: 5}) == fixed({"value": {0: 1, 1: 5}}) == {0: 1, 1: 5}
    with pytest.raises(InputError, match=r"written \{value: \{fraud: 5, ok: 1\}\}"):
        fixed({"fraud": 5, "ok": 1})
