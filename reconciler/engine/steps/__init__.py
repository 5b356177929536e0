"""A pack's steps and requests. `sequence` decides, `caller` acts, and `forecast` only imagines."""
