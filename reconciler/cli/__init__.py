"""The `reconciler` command: one module for each of its commands."""
