"""A resource's state, with the reason and the message for its status."""

from reconciler.driver import State

Verdict = tuple[State, str, str]
# Reason and message.
Stall = tuple[str, str]

START_OVER = "To start empty, delete the resource and its claims, then create it again"
