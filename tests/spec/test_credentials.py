"""A command's credentials reach the program, and nothing that sweep writes."""

import pytest

from sweep.spec.credentials import is_secret_name

COMMAND = (
    "env WANDB_API_KEY=in-variable python t.py --token in-flag --db pg://me:in-url@db/x "
    "--key {env.MY_LOGIN} {x}"
)
SECRETS = ("in-variable", "in-flag", "in-url", "in-placeholder")
KEYS = {"command": COMMAND, "minimize": "loss", "sampler": "grid", "params": {"x": [0, 1]}}


@pytest.fixture
def leaky(project, monkeypatch):
    monkeypatch.setenv("MY_LOGIN", "in-placeholder")
    project.write(
        "t.py",
        """
        import os, sys
        print("loss=1")
        if sys.argv[-1] == "1":
            sys.exit(" ".join([os.environ["WANDB_API_KEY"], *sys.argv]))
        """,
    )
    return project.sweep(**KEYS)


def test_only_the_programs_own_output_holds_them(leaky):
    shown = leaky.run() + leaky.cli("status", "s.yaml") + leaky.cli("report", "s.yaml")
    files = [path for path in leaky.study.rglob("*") if path.is_file()]
    own = "".join(path.read_text() for path in files if path.name == "train.log")
    written = b"".join(path.read_bytes() for path in files if path.name != "train.log")
    for secret in SECRETS:
        assert secret in own
        assert secret not in shown and secret.encode() not in written


def test_masking_hides_no_edit(leaky):
    leaky.run()
    refusal = leaky.sweep(command=COMMAND.replace("me:in-url", "you:other")).run(expect=2)
    assert "in-url" not in refusal and "you:other" not in refusal


@pytest.mark.parametrize("more", [{"api_key": "0123456789"}, {"source": ["pg://me:word@a", "b"]}])
def test_a_parameter_that_holds_one_is_refused(project, more):
    project.sweep(**KEYS | {"command": "echo {args}", "params": more})
    assert "{env.NAME}" in project.run(expect=2)
    assert not project.study.exists()


def test_names():
    assert all(map(is_secret_name, ["--hf-token", "AWS_SECRET_ACCESS_KEY", "db.password"]))
    assert not any(map(is_secret_name, ["key_dim", "max_tokens", "pad_token", "sort_key"]))
