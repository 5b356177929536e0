"""Measurements on the test cluster. They are not tests: a slow machine fails nothing."""
