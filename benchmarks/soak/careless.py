"""The reconciler with one safety check off, to show that the soak can fail: it prunes by labels alone."""

from reconciler.cli.main import main
from reconciler.loop import converge

converge.may_prune = lambda live, resource: True
main()
