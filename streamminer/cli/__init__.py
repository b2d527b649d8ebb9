"""The `streamminer` command: one module per verb."""
