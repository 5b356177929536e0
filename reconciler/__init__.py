"""Kubernetes operators from folders of Jinja2 templates."""
