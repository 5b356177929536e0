"""What is known of a cluster: the observed `Facts`, and the `ClusterState` that follows from them."""
