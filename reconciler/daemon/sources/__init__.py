"""Takes packs and resources from folders and git repositories."""
