"""The commands that write something derived: `export`, `report` and `dashboard`."""

COMMANDS = []
