"""The schemas of a pack's resource."""
