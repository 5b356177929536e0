"""Answers one-off requests: whether one may begin, and what proves it done. `steps` takes their steps."""
