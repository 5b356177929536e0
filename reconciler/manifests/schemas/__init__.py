"""Defaults and validates objects as the API server does."""
