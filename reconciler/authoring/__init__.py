"""The tools of a pack's author: starting, linting and testing a pack."""
