"""The driver of the etcd pack: the decisions that depend on what etcd and its volumes hold."""
