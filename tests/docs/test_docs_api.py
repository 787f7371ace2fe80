"""docs/api.md names all that is public, with its arguments, and nothing that is not there."""

import dataclasses
import inspect
import re
from operator import attrgetter

import pytest
from reader import FENCED, PAGES

import sweep
from sweep.trainers.tables import from_frame

TEXT = FENCED.sub("", PAGES["api"].read_text())
# These have no underscore because other parts of the package use them. They are not for users.
INTERNAL = {
    "A study": {"paths", "state"},
    "A study's trials": {"find_checkpoint", "paths", "record", "state", "study_paths", "trained"},
    "In a trainer": {"accept", "amend", "ended", "log", "save_partway", "step", "until"}
    | {"check_files", "hand_to_function", "has_finished_before", "has_only_resumed"}
    | {"has_outcome", "prune", "repeat_last_epoch", "start_again", "was_interrupted"}
    | {"given", "has_helper", "log_file", "note", "save_now", "save_sparingly"},
}


def section(heading):
    return TEXT.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]


def named(prefix, text):
    return set(re.findall(rf"`{re.escape(prefix)}\.(\w+)", text))


def assert_arguments_are_given(name, function, text):
    (written,) = re.findall(rf"`{re.escape(name)}\(([^`]*)\)`", text)
    taken = [each for each in inspect.signature(function).parameters if each != "self"]
    assert re.findall(r"(?:^|, )\**(\w+)", written) == taken, name
    assert inspect.getdoc(function), name


def test_every_name_in_the_package_is_there():
    assert named("sweep", TEXT) == {*dir(sweep), "trainers"}
    assert named("sweep.keras", TEXT) == set(sweep.keras.__all__)
    assert named("data", section("Data")) == {each.name for each in dataclasses.fields(sweep.Data)}


@pytest.mark.parametrize(
    "name",
    [
        *("run", "confirm", "load", "report", "keras.fit", "keras.save", "keras.restore"),
        "keras.hyperparameters",
        *("Preparation.load", "Preparation.apply", "Preparation.decode"),
    ],
)
def test_a_function_has_all_its_arguments(name):
    written = re.sub(r"^sweep\.Preparation(?!\.load)", "preparation", f"sweep.{name}")
    assert_arguments_are_given(written, attrgetter(name)(sweep), TEXT)


def test_from_frame_has_all_its_arguments():
    assert_arguments_are_given("sweep.trainers.tables.from_frame", from_frame, TEXT)


def test_studies_and_trials_have_all_their_attributes(project):
    project.counter("(HERE / 'names').write_text(' '.join(dir(trial)))", params={"x": [0]}).run()
    study = sweep.load(project.study)
    for heading, prefix, kind, names in [
        ("A study", "study", sweep.Study, dir(study)),
        ("A study's trials", "trial", type(study.best), dir(study.best)),
        ("In a trainer", "trial", sweep.Trial, (project.root / "names").read_text().split()),
    ]:
        public = {name for name in names if not name.startswith("_")} - INTERNAL[heading]
        assert named(prefix, section(heading)) == public
        for name in public:
            if inspect.isfunction(method := getattr(kind, name, None)):
                assert_arguments_are_given(f"{prefix}.{name}", method, section(heading))
