"""What a cluster needs before it can serve a pack: its CRD and RBAC."""
