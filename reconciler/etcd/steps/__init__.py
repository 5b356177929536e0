"""Each module proposes the next step of one kind, if there is one. `order` picks among them."""
