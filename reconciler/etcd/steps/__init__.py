"""Each module chooses the next step of one kind, if there is one. `next_step` has their order."""
