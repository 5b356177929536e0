"""The driver of the etcd pack: the decisions that depend on what etcd and its volumes hold.

Start at `driver.py`. "The etcd driver" in docs/architecture.md maps the packages and explains the terms.
A member, its pod and its claim share the StatefulSet's ordinal, which loops call `at`.
"""
