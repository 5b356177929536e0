"""Desired and live objects in, changes out. Nothing here does I/O."""
