"""A Helm chart as a pack's templates. Only packs that have one import this package."""
