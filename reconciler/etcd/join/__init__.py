"""spec.join: what must hold before members join a running cluster, and how far the join has come."""
