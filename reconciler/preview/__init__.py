"""What would change: between two revisions or against a cluster, as text, Markdown or JSON."""
