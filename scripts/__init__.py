"""Programs that regenerate files in the repository."""
