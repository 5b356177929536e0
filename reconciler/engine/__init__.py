"""One pass over one resource, for the loop and for every preview.

    observe ─▶ Observed ─▶ evaluate ─▶ Evaluation ─▶ apply ─▶ Result ─▶ status

`evaluate` and `status` are pure. The others reach Kubernetes through a `ClusterAccess`, which writes in the
loop and makes dry runs in `diff --live`.
"""
