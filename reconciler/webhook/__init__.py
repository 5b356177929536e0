"""The validating webhook: it refuses at `kubectl apply` what would stall, and warns of restarts."""
