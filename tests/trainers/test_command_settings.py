"""Parameters reach a program as they were meant, under the parsers that people use."""

import argparse
import ast
import json
import re
from pathlib import Path

import pytest
import yaml
from hydra.core.override_parser.overrides_parser import OverridesParser
from hypothesis import example, given, settings
from hypothesis import strategies as st
from omegaconf import OmegaConf

from sweep.errors import InputError
from sweep.spec.file import read_sweep_file
from sweep.spec.schema import Spec
from sweep.spec.values import nested
from sweep.store.paths import params_text
from sweep.trainers.command import describe
from sweep.trainers.command.arguments import hydra_overrides
from sweep.trainers.command.config import Config
from sweep.trainers.command.template import Template

TEXT = st.sampled_from(["no", "null", "1e-8", "007", "", "~", "a: b", "é😀"]) | st.text(
    "ab1 '\"\\,=:[]{}#\n", max_size=6
)
LEAVES = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | TEXT
KEYS = st.sampled_from([0, 1, "a", "a b", "a:b"])
VALUES = st.recursive(
    LEAVES, lambda each: st.lists(each) | st.dictionaries(KEYS, each), max_leaves=5
)
SEEDED = settings(max_examples=150, derandomize=True, deadline=None, database=None)


def arguments(command, params, **chosen):
    spec = Spec(command=command, minimize="loss", trials=1, params=params)
    return Template(spec).fill(next(spec.space.grid(chosen)), {"dir": "d"}, resuming=False)[1:]


@SEEDED
@given(VALUES)
@example(1e-8)
def test_hydra_and_pyyaml_read_any_value_back(value):
    override = hydra_overrides({"x": value}, Path("d"), [])[0]
    assert repr(OverridesParser.create().parse_override(override).value()) == repr(value)
    assert repr(yaml.safe_load(Config(Path(), None).text({"a.x": value}))["a"]["x"]) == repr(value)


def test_params_json_reads_alike_as_json_and_yaml():
    params = {"eps": 1e-8, "big": [1e22, 1.5e-7], "text": 'a"1e-08', "1e-3": None}
    assert yaml.safe_load(params_text(params)) == json.loads(params_text(params)) == params


def test_flags_under_argparse():
    parser = argparse.ArgumentParser()
    for switch in ("--on", "--off"):
        parser.add_argument(switch, action="store_true")
    parser.add_argument("--norm", choices=["batch"])
    parser.add_argument("--eps", type=float)
    parser.add_argument("--zero", type=int)
    parser.add_argument("--sizes", type=ast.literal_eval)
    parser.add_argument("--spread", type=int, nargs="+")
    values = {"on": True, "off": False, "norm": None, "eps": -1e-8, "zero": 0, "sizes": [8, 4]}
    values["spread"] = [3, 2]
    given = arguments("t --spread {*spread} {flags}", {n: {"value": v} for n, v in values.items()})
    assert vars(parser.parse_args(given)) == values


def test_paired_values_are_passed_by_their_keys():
    params = {"pair": [{"n": 5, "a": 0.5}, {"n": 10}], "twice": {"expr": "2 * pair.n"}}
    command = "t --n {pair.n} --a {pair.a} {twice}"
    assert arguments(command, params) == ["--n", "5", "--a", "0.5", "10"]
    assert arguments(command, params, pair={"n": 10}) == ["--n", "10", "20"]
    with pytest.raises(InputError, match=r"\{pair.m\} is not a parameter"):
        arguments("t {pair.m}", params)
    with pytest.raises(InputError, match=r"\{\*pairs\} is not a parameter"):
        arguments("t {*pairs}", params)


BASE = """
base: &base {lr: 0.1, name: adam}
optimizer: *base
other: {<<: *base, decay: 1e-3}
untouched: [yes, 'yes', 010, 1e-3, 2024-01-02, 1:30, '${optimizer.lr}', ~]
layers: [{width: 1}, {width: 2}]
dotted.key: 1
script: |
  two
  lines
"""


def test_only_the_named_keys_of_a_config_change(tmp_path):
    (tmp_path / "c.yaml").write_text(BASE)
    params = {"optimizer.lr": 1e-8, "other.name": "no", "layers.1.width": None, "dotted.key": [1]}
    text = Config(tmp_path, "c.yaml").text(params | {"base": {"lr": 2, "new": True}})
    for load in (yaml.safe_load, lambda text: OmegaConf.to_container(OmegaConf.create(text))):
        before = load(BASE)
        assert load(text) == before | {
            "base": {"lr": 2, "name": "adam", "new": True},
            "optimizer": {"lr": 1e-8, "name": "adam"},
            "other": before["other"] | {"name": "no"},
            "layers": [{"width": 1}, {"width": None}],
            "dotted.key": [1],
        }


def test_a_json_config_stays_json(tmp_path):
    (tmp_path / "c.json").write_text('{\n\t"a": {"lr": 1, "keep": [1e-9, "é", 1.0, null]}}')
    text = Config(tmp_path, "c.json").text({"a.lr": 1e-8})
    assert (
        json.loads(text)
        == yaml.safe_load(text)
        == {"a": {"lr": 1e-8, "keep": [1e-9, "é", 1, None]}}
    )


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"params": {"optimiser.lr": 1}}, "c.yaml has no optimiser.lr, so the program may never"),
        (
            {
                "params": {
                    "base.nam": ["a", "b"],
                    "other.lr": {"value": 1, "when": {"base.nam": "a"}},
                }
            },
            "Did you mean base.name?",
        ),
        ({"params": {"lr": [1, 2]}}, "has no lr"),
        ({"params": {"optimizer": "sgd", "optimizer.lr": 1}}, "cannot nest within optimizer"),
        ({"command": "true"}, "Add {config}"),
        ({"config": "gone.yaml"}, "cannot read gone.yaml"),
        ({"config": "broken.yaml"}, "broken.yaml is not YAML or JSON"),
        ({"config": "secret.yaml"}, "db.password in secret.yaml holds a credential"),
    ],
)
def test_a_config_that_would_not_reach_the_program_is_questioned(project, keys, message):
    project.write("c.yaml", BASE)
    project.write("broken.yaml", "a: [")
    project.write("secret.yaml", "db: {password: made-up-for-this-test}")
    valid = {"command": "true {config}", "config": "c.yaml", "minimize": "loss", "trials": 1}
    with pytest.raises(InputError, match=re.escape(message)):
        describe(read_sweep_file(project.sweep(**valid | keys).root / "s.yaml"))


def test_a_config_is_merged_and_its_edits_are_noticed(project):
    project.write("c.yaml", "optimizer: {lr: 0.1, eps: 1}\nscale: 2")
    project.write(
        "t.py",
        """
        import sys, yaml
        c = yaml.safe_load(open(sys.argv[1]))
        print(f"loss={c['scale'] * c['optimizer']['lr'] + c['optimizer']['eps']}")
        """,
    )
    params = {"k": [1, 2], "optimizer.lr": {"expr": "k / 4"}, "optimizer.eps": 1e-8}
    project.sweep(command="python t.py {config}", config="c.yaml", params=params)
    assert "Warning" not in project.sweep(minimize="loss", sampler="grid", workers=1).run()
    assert list(project.results["score"]) == [0.5 + 1e-8, 1 + 1e-8]
    project.write("c.yaml", "optimizer: {lr: 0.1, eps: 1}\nscale: 3")
    assert "c.yaml changed" in project.run(expect=2)


def test_a_hydra_program_gets_its_types_groups_and_folder(project):
    project.write(
        "conf/config.yaml", "defaults: [{opt: a}, _self_]\nm: {sizes: [8], norm: bn}\nb: 0"
    )
    for name in "ab":
        project.write(f"conf/opt/{name}.yaml", f"name: {name}\neps: 1")
    project.write(
        "train.py",
        """
        import logging, hydra, omegaconf

        @hydra.main(config_path="conf", config_name="config", version_base=None)
        def main(config):
            folder = hydra.core.hydra_config.HydraConfig.get().runtime.output_dir
            with open(f"{folder}/got.txt", "w") as file:
                print(omegaconf.OmegaConf.to_container(config), file=file)
            logging.info("loss=1")

        main()
        """,
    )
    params = {"opt": "b", "opt.eps": 1e-8, "m.sizes": {"value": [4, 2]}, "m.norm": [None, "null"]}
    project.sweep(command="python train.py {hydra}", params=params | {"b": False, "+new": "a,b"})
    output = project.sweep(minimize="loss", sampler="grid", workers=1).run()
    assert "all 2 configurations scored exactly the same, so the parameters may not" in output
    for folder, norm in zip(project.results["dir"], (None, "null"), strict=True):
        assert ast.literal_eval((project.study / folder / "got.txt").read_text()) == {
            "opt": {"name": "b", "eps": 1e-8},
            "m": {"sizes": [4, 2], "norm": norm},
            "b": False,
            "new": "a,b",
        }
        assert (project.study / folder / "train.log").read_text().count("loss=1") == 1


def test_nesting_copies_and_merges():
    params = {"a.b.c": 1, "a": {"x": [2]}, "d": None}
    assert nested(params) == {"a": {"x": [2], "b": {"c": 1}}, "d": None}
    assert params["a"] == {"x": [2]}
