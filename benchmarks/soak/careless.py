"""The reconciler with one safety check off, to show that the soak can fail: it prunes by labels alone."""

from reconciler.cli.main import main
from reconciler.engine import prune

prune.may_prune = lambda live, resource: True
main()
