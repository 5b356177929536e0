"""A resource's state, with the reason and the message for its status."""

from reconciler.driver import State

Verdict = tuple[State, str, str]
