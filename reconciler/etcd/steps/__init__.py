"""Each module chooses the next step of one kind, if there is one. `decide` has their order."""
