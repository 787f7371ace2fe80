"""Asks whether the scores that an older engine gave still compare with today's."""

import subprocess
import sys
from pathlib import Path

_PROGRAM = """
import sys
from sweep.engine.backends.importing import import_backend
import_backend(None)
from sweep.engine.rescoring import main
main(sys.argv[1])
"""


def engine_changes(study: Path) -> list[str]:
    """A label for the change, if this engine scores or trains the study's networks otherwise."""
    # In a process of its own, since the coordinator never loads a framework.
    command = [sys.executable, "-c", _PROGRAM, str(study)]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode:
        return ["sweep's engine (the study's trials cannot be scored again on this machine)"]
    difference = done.stdout.splitlines()[-1]
    return [f"sweep's engine ({difference})"] if difference else []
