"""Finds what Flux, Argo CD and kustomize make of a repository."""
