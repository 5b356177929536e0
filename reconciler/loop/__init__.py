"""The control loop: triggers put keys in a queue, and a pass brings one resource up to date."""
