"""Packs from git repositories and OCI registries."""
