"""Prints a report as text, Markdown or JSON."""
