"""What the resource's status says: readiness, conditions, and what a person must do."""
