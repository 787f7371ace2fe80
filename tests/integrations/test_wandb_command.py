import json

import pytest
from wandb_support import translate

from sweep.errors import InputError
from sweep.spec.file import read_sweep_file
from sweep.spec.mistakes import check_for_mistakes
from sweep.trainers.command.template import Template

PARAMETERS = {"opt.lr": {"value": 0.1}, "layer-sizes": {"value": [8, 4]}, "dir": {"value": None}}


def command_lines(translation):
    """The arguments of each configuration in the space."""
    template, configurations = Template(translation.spec), translation.spec.space.grid()
    return [template.fill(params, {"dir": "folder"}, resuming=False) for params in configurations]


@pytest.mark.parametrize(
    ("macro", "expected"),
    [
        ("args", ["--opt.lr=0.1", "--layer-sizes=[8, 4]", "--dir=None"]),
        ("args_no_equals", ["--opt.lr", "0.1", "--layer-sizes", "[8, 4]", "--dir", "None"]),
        ("args_no_hyphens", ["opt.lr=0.1", "layer-sizes=[8, 4]", "dir=None"]),
        ("args_append_hydra", ["+opt.lr=0.1", "+layer-sizes=[8, 4]", "+dir=None"]),
        ("args_override_hydra", ["++opt.lr=0.1", "++layer-sizes=[8, 4]", "++dir=None"]),
        ("args_json", ['{"opt.lr": 0.1, "layer-sizes": [8, 4], "dir": null}']),
    ],
)
def test_a_macro_gives_the_arguments_that_wandb_gave(tmp_path, macro, expected):
    command = ["${env}", "${interpreter}", "${program}", f"${{{macro}}}"]
    translation = translate(tmp_path, command=command, parameters=PARAMETERS)
    assert command_lines(translation) == [["python", "train.py", *expected]]
    assert translation.said("command") == ""


def test_switches_come_and_go_and_leave_their_neighbours(tmp_path):
    translation = translate(
        tmp_path,
        command=["${program}", "${args_no_boolean_flags}"],
        parameters={
            "cuda": {"value": True},
            "amp": {"values": [True, False, "auto"]},
            "dry": {"value": False},
            "norm": {"value": None},
        },
    )
    assert command_lines(translation) == [
        ["train.py", "--cuda", "--amp"],
        ["train.py", "--cuda"],
        ["train.py", "--cuda", "--amp=auto"],
    ]
    assert "W&B passed a null as --name=None" in translation.said("command")


def test_other_words_stay_as_they_are(tmp_path):
    words = ["-n", 3, True, "a b", "{x}", '{"a": {"b": 1}}', "out=${now:%H}", "&&", "it's", ""]
    translation = translate(tmp_path, command=["${program}", *words, "${args_json_file}"])
    assert command_lines(translation)[0] == ["train.py", *map(str, words), "folder/params.json"]


@pytest.mark.parametrize(
    ("keys", "expected", "words"),
    [
        ({"program": None}, "python train.py", "names no program"),
        ({"command": ["${env}", "python3", "${program}"]}, "python3 train.py", "{args} is added"),
        ({"command": ["./go.sh", "${args}"]}, "./go.sh", "does not use its program"),
        (
            {"command": ["${env}", "A=1", "${interpreter}", "${program}", "${args}"]},
            "env A=1 python train.py",
            "on the PATH",
        ),
        ({"command": ["${program}", "-n=${x}", "${args}"]}, "train.py -n=${x}", "Write {x} for"),
    ],
)
def test_what_the_command_needs_is_said(tmp_path, keys, expected, words):
    translation = translate(tmp_path, **keys)
    assert command_lines(translation)[0] == [*expected.split(), "--x=1"]
    assert words in translation.said("command")


def test_a_variable_is_read_when_the_trial_runs(tmp_path, monkeypatch):
    translation = translate(tmp_path, command=["${program}", "${envvar:PLACE}/{a}", "${args}"])
    monkeypatch.setenv("PLACE", "here")
    assert command_lines(translation)[0] == ["train.py", "here/{a}", "--x=1"]


@pytest.mark.parametrize(
    "keys",
    [
        {"command": ["python", "train.py", "--width=${x}"]},
        {"parameters": {"x": {"distribution": "log_uniform", "min": 0.0002, "max": 0.002}}},
        {"program": None},
        {"metric": None},
    ],
)
def test_what_is_left_to_do_is_refused_until_its_comment_goes(tmp_path, keys):
    text, path = translate(tmp_path, **keys).text, tmp_path / "s.yaml"
    with pytest.raises(InputError, match=r"s.yaml:\d+: import-wandb could not settle this. To do"):
        check_for_mistakes(read_sweep_file(path))
    path.write_text("".join(line for line in text.splitlines(True) if "To do" not in line))
    check_for_mistakes(read_sweep_file(path))


def test_a_parameter_may_have_the_name_of_a_placeholder(tmp_path):
    translation = translate(tmp_path, parameters={"args": {"value": 1}, "epochs": {"value": 2}})
    assert command_lines(translation) == [["python", "train.py", "--args=1", "--epochs=2"]]
    with pytest.raises(InputError, match=r"parameters\.dir: .*Rename"):
        translate(tmp_path, command=["${program}", "${args_json_file}"], parameters=PARAMETERS)


def test_a_translated_sweep_runs(project):
    project.write(
        "fit.py",
        """
        import argparse, json

        parser = argparse.ArgumentParser()
        parser.add_argument("--batch-size", type=int)
        parser.add_argument("--opt.lr", type=float)
        parser.add_argument("--epochs", type=int)
        parser.add_argument("--augment", action="store_true")
        args = vars(parser.parse_args())
        for epoch in range(1, args["epochs"] + 1):
            top = args["batch_size"] + args["opt.lr"] + 100 * args["augment"] + epoch
            print(f"epoch={epoch} val/top 1={top}", flush=True)
        """,
    )
    source = {
        "program": "fit.py",
        "command": ["${env}", "${interpreter}", "${program}", "${args_no_boolean_flags}"],
        "method": "grid",
        "metric": {"name": "val/top 1", "goal": "maximize"},
        "early_terminate": {"type": "hyperband", "min_iter": 1, "eta": 2},
        "parameters": {
            "augment": {"values": [True, False]},
            "batch-size": {"values": [32, 16]},
            "opt": {"parameters": {"lr": {"value": 0.5}}},
            "epochs": {"value": 3},
        },
    }
    project.write("w.json", json.dumps(source, indent=2))
    assert "sweep import-wandb" in project.cli("run", "w.json", expect=2)
    project.write("s.yaml", project.cli("import-wandb", "w.json"))
    project.run("--workers", 1)
    results = project.results
    assert results[["augment", "batch-size", "opt.lr", "val/top 1", "status"]].values.tolist() == [
        [True, 32, 0.5, 135.5, "complete"],
        [True, 16, 0.5, 117.5, "pruned"],
        [False, 32, 0.5, 33.5, "pruned"],
        [False, 16, 0.5, 17.5, "pruned"],
    ]
