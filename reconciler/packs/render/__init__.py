"""From a resource and its pack to the objects that it owns."""
