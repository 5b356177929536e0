"""The archive of every change to etcd: `archiver` writes it, and `replay` applies it to a backup.

It runs from a ConfigMap in a stock Python image, so it may use only the standard library, and rclone.
docs/etcd-archive.md has the format.
"""


class Failure(Exception):
    """Its text is for the user, and holds no key or value."""


class Damaged(Failure):
    """A file was read, and is not what it should be."""
