"""The ready-made jobs. Each command of the CLI calls one of these."""
