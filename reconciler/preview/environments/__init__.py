"""`diff --environments`: one report for many clusters, each with its own files, values and context."""
