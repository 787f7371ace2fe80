"""A command's credentials reach the program, and nothing that sweep writes."""

import pytest

from sweep.spec.credentials import (
    holds_credential,
    is_secret_name,
    known_secrets,
    redact,
    redact_command,
)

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


@pytest.mark.parametrize(
    "form",
    [
        *(f"{name}=%s" for name in ("HF_TOKEN_WRITE", "OPENAI_API_KEY_PROD", "DB_PASSWORD_RO")),
        *(f"{name}=%s" for name in ("GITHUB_PAT", "--gemini_key", "+logger.api_key")),
        *(f"--{name} %s" for name in ("key", "storage-key", "db-pw", "secrets", "image-api-token")),
        "--token -%s",
        "--api-keys first %s",
        "--password 'two %s'",
        "--db pg://me:a/%s@db/x",
        "--header X-Api-Key:%s",
        """--json '{"api_key":"%s"}'""",
        """--json '{"api_keys": ["a", "%s"]}'""",
    ],
)
def test_a_command_is_masked_wherever_a_name_allows_a_credential(form):
    command = f"run {form % 'madeup123'} --lr 3"
    masked = redact_command(command)
    assert "madeup" not in masked and masked.endswith(" --lr 3")
    assert redact_command(masked) == masked
    assert "madeup" not in redact(f"command: {command}", known_secrets([command]), True)


def test_ordinary_words_stay():
    command = "run --key_dim wide --max_tokens all --pad_token '<pad>' --token {env.T} --key {x}"
    assert redact_command(command) == command
    assert redact_command("run --key accuracy") == "run --key ***"
    message = "KeyError: 'accuracy' in sorted(rows, key=len), token_loss: 0.25"
    assert redact(message, known_secrets(["run --key accuracy"])) == message


def test_a_parameter_holds_one_only_if_name_and_value_say_so():
    secret = {
        "api_key": "SECRETPARAM",
        "password": "hunter2",
        "hf_token": "hf_abc123",
        "token": "hf_abcDEFghi",
        "storage_key": "q7Zp2LmX9vTb4Rk1",
        "db": "postgres://u:p/w@h/a",
        "url": "https://h.invalid/d?key=0123456789abcdef",
    }
    ordinary = {
        "lang_token": "eng_Latn",
        "token": "sentencepiece32000",
        "second_pass": "rescoring",
        "LABEL_KEY": "coarse",
        "client_key": "user_id",
        "credentials": "keys/account.json",
        "commit": "0123456789abcdef",
        "url": "https://h.invalid/d?key=train",
    }
    assert [name for name, value in secret.items() if not holds_credential(name, value)] == []
    assert [name for name, value in ordinary.items() if holds_credential(name, value)] == []


def test_a_credential_may_be_rotated_or_moved_into_the_environment(project):
    def write(token, *choices):
        command = f"echo loss={{x}} --token {token}"
        return project.sweep(**KEYS | {"command": command, "params": {"x": list(choices)}})

    write("first-one", 0, 1).run()
    assert "--accept-changes" in write("second-one", 0, 1).run(expect=2)
    assert "Nothing is left to train" in project.run("--accept-changes")
    write("{env.T}", 0, 1, 2).run(expect=2, env={"T": "third-one"})
    project.run(env={"T": "second-one"})
    assert "Nothing is left to train" in project.run(env={"T": "third-one"})
    assert len(project.events("start")) == 3


def test_a_settings_file_leaves_no_text_and_still_gives_a_diff(project):
    settings = (
        "optimizer: %s\nwandb:\n  key: S1\ndb:\n  password: two S2\nhf_token:\n  S3\nlr: %s\n"
    )
    project.write("cfg.yaml", (settings % ("adam", 0.1)).replace("S", "oldsecret"))
    project.counter("(HERE / 'cfg.yaml').read_text()", params={"x": [0]}).run()
    written = b"".join(path.read_bytes() for path in project.study.rglob("*") if path.is_file())
    assert b"oldsecret" not in written
    project.write("cfg.yaml", (settings % ("adam", 0.25)).replace("S", "oldsecret"))
    refusal = project.run(expect=2)
    assert "cfg.yaml:8" in refusal and "+lr: 0.25" in refusal and "adam" not in refusal
    project.write("cfg.yaml", (settings % ("adam", 0.1)).replace("S", "new"))
    refusal = project.run(expect=2)
    assert "password: ***" in refusal and not any(f"new{n}" in refusal for n in "123")
