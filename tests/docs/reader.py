"""Follows a page of the docs as its reader would, taking every example from the page itself.

| Block | What happens |
|---|---|
| First line `# name.ext` | It is saved under that name, and another block must use it |
| A later block of the same name | It replaces that file when the reader gets there |
| A named `yaml` that no other block uses | `sweep run` |
| Any other `yaml` | Its keys go into a copy of the latest sweep file, which is run |
| `sh` | Each line runs in a shell, or for `sweep export` in this process |
| `python` | They run together as one script, after the rest, in this process |
| `text` | A diagram or some output: not an example |

The rest of the suite has this process import TensorFlow anyway, and a new one would pay 4 s for it.
"""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
from contextlib import chdir, suppress
from dataclasses import dataclass
from pathlib import Path

from ruamel.yaml import YAML
from support import REPOSITORY

from sweep.cli import app
from sweep.spec.file import read_sweep_file

PAGES = {
    page.stem.lower().replace("-", "_"): page
    for page in [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]
}
FENCED = re.compile(r"^ *(```+|~~~+)(.*?)\n(.*?)^ *\1$", re.MULTILINE | re.DOTALL)


@dataclass(frozen=True)
class Block:
    language: str
    text: str

    @property
    def file(self):
        match = re.match(r"(?:#!.*\n)?# (\w+\.(?:py|yaml|sh))\n", self.text)
        return match and match[1]


def blocks(text):
    return [Block(language, body) for _, language, body in FENCED.findall(text)]


def examples(text):
    return [block for block in blocks(text) if block.language != "text"]


def is_used(block, page):
    name = rf"(?<![\w.]){re.escape(block.file)}\b"
    return any(re.search(name, other.text) for other in page if other != block)


def never_run(text):
    """The blocks that following this page would not run."""
    page = examples(text)
    return [
        block
        for block in page
        if block.language not in ("yaml", "python", "sh")
        or (block.file and block.language != "yaml" and not is_used(block, page))
        or (not block.file and re.match(r"#!|# \S+\.\w+", block.text))
        or only_defines(block)
    ]


def only_defines(block):
    """Whether a script has a function that it never calls or passes on."""
    names = re.findall(r"^(?:def|class) (\w+)", block.text, re.MULTILINE)
    return not block.file and any(len(re.findall(rf"\b{n}\b", block.text)) < 2 for n in names)


def shortened(sweep_file):
    fewer = re.sub(r"^(trials|epochs): \d+", r"\1: 2", sweep_file, flags=re.MULTILINE)
    return fewer + "workers: 1\n"


class Reader:
    def __init__(self, page, project):
        self.text, self.project, self.root = page.read_text(), project, project.root
        self.host = None  # a network of its own, for pages that start servers
        self.output = {}  # by shell line
        self.variants = []  # the study of each unnamed `yaml` block
        self._servers = []
        # Not the installed script, which a checkout that is only on Python's path lacks.
        launcher = f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m sweep "$@"\n'
        project.write("bin/sweep", launcher).chmod(0o755)

    def follow(self, *, short=False, instead=None, base=None, servers=(), unrun=()):
        """Runs every example, and returns the variables that the page's Python made.

        Each argument is a way in which the test departs from the page.
        short: named sweep files get two trials of two epochs, on one worker.
        instead: regular expressions, each of which must match, and what takes their place.
        base: the sweep file for unnamed `yaml` blocks, on a page that has none before them.
        servers: how the shell lines start that are left running.
        unrun: sweep files that are only validated.
        """
        assert not never_run(self.text)
        page = examples(self.text)
        for pattern, stand_in in (instead or {}).items():
            assert any(re.search(pattern, block.text) for block in page), f"{pattern} is not there"
            page = [Block(b.language, re.sub(pattern, stand_in, b.text)) for b in page]
        for block in reversed(page):  # so that a file's first version is what stays
            self._save(block, short)

        script = ""
        for block in page:
            self._save(block, short)
            if block.file in unrun:
                read_sweep_file(self.root / block.file)
            elif block.file and block.language == "yaml":
                base = block.file
                if not is_used(block, page):
                    self.shell(f"sweep run {block.file}")
            elif block.file and block.language == "python":
                compile(block.text, block.file, "exec")
            elif block.file:
                self.shell(f"sh -n {block.file}")
            elif block.language == "yaml":
                self._run_variant(base, block)
            elif block.language == "sh":
                for line in filter(None, block.text.splitlines()):
                    self._run_line(line, servers)
            else:
                script += block.text
        return self._run_script(script)

    def shell(self, line):
        assert "pip install" not in line, "this would change the environment: give it a stand-in"
        process = self._start(line, subprocess.PIPE)
        try:
            output = process.communicate(timeout=300)[0]
        finally:
            _stop(process)
        assert process.returncode == 0, f"$ {line}\n{output}"
        self.output[line.partition(" #")[0].strip()] = output
        return output

    def close(self):
        for process in self._servers:
            _stop(process)

    def _save(self, block, short):
        if block.file:
            shorten = short and block.language == "yaml"
            self.project.write(block.file, shortened(block.text) if shorten else block.text)

    def _run_variant(self, base, block):
        load, name = YAML(typ="safe", pure=True).load, f"variant{len(self.variants)}"
        keys = load((self.root / base).read_text()) | load(block.text)
        file = self.project.write(Path(base).with_name(f"{name}.yaml"), json.dumps(keys))
        self.shell(f"sweep run {file.relative_to(self.root)}")
        self.variants.append(self.root / "runs" / name)

    def _run_script(self, script):
        file, variables = self.project.write("page.py", script), {"__name__": "__main__"}
        if self.host:
            self.shell(f"python {file.name}")
        else:
            with chdir(self.root):
                exec(compile(script, file, "exec"), variables)
        return variables

    def _run_line(self, line, servers):
        if line.startswith(servers):
            self._servers.append(self._start(line, None))
        elif line.startswith("sweep export"):
            with chdir(self.root):
                assert not app(shlex.split(line, comments=True)[1:], standalone_mode=False)
        else:
            self.shell(line)

    def _start(self, line, stdout):
        words = ["sh", "-c", line]
        path = f"{self.root / 'bin'}:{Path(sys.executable).parent}:{os.environ['PATH']}"
        return subprocess.Popen(
            self.host.command(*words) if self.host else words,
            cwd=self.root,
            env={**os.environ, **(self.host.environment if self.host else {}), "PATH": path},
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )


def _stop(process):
    if process.poll() is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
