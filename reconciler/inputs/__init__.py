"""Finds resources in files, folders and builds, for the commands that start from those."""
