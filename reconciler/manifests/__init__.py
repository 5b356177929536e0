"""Kubernetes objects as plain data: reading, writing, naming and checking them."""
