"""`init --from-chart`: writes a pack around a Helm chart."""
