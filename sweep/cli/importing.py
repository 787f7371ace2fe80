"""`import-wandb`."""

COMMANDS = []
