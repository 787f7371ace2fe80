"""The commands that write something derived: `export`, `report` and `dashboard`."""

from sweep.cli.models import export

COMMANDS = [export]
