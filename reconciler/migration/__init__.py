"""`reconciler migrate`: brings resources to the current version and field names of their packs."""
