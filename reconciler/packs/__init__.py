"""Packs: loading them, checking resources against them, and rendering."""
