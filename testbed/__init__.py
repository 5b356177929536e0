"""A real Kubernetes in private Linux namespaces, with no Docker and no image registry.

Its network has no route out, its kubelets cannot change machine-wide settings, its pods' cgroups
nest under the caller's, and killing one process ends all of it.
"""
