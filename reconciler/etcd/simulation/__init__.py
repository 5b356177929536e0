"""Previews: runs the real `decide` against a model of etcd, without a cluster."""
