"""Backups, restoring, and recovery from lost quorum. Jobs move the data: the driver only asks for them."""
