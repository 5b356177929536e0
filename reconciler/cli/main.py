"""The entry point. A command's module is imported only when it runs, so offline commands start fast."""

import gc
import importlib
import io
import os
import sys

import click

from reconciler.cli.output import EXIT_ERROR, report
from reconciler.manifests.api_error import ApiError
from reconciler.manifests.problems import InputError, Problem, did_you_mean

_COMMANDS = (
    "render",
    "diff",
    "run",
    "tree",
    "request",
    "adopt",
    "migrate",
    "crd",
    "rbac",
    "init",
    "lint",
    "test",
    "push",
    "schema",
)
_ALLOCATIONS_BETWEEN_COLLECTIONS = 20_000


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            if ctx.resilient_parsing:
                return None
            ctx.fail(f'there is no command "{cmd_name}"{did_you_mean(cmd_name, _COMMANDS)}')
        # Manifests are many small containers and hold no cycles, so frequent collections find nothing.
        # `run` keeps the default, because its connections do form cycles and would pile up.
        if cmd_name != "run":
            gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
        # Nothing that is imported becomes garbage, so no collection needs to look at it, now or later.
        gc.disable()
        try:
            command: click.Command = importlib.import_module(f"reconciler.cli.{cmd_name}").command
            gc.freeze()
        finally:
            gc.enable()
        return command

    def invoke(self, ctx: click.Context) -> None:
        try:
            super().invoke(ctx)
            sys.stdout.flush()
            gc.freeze()  # the collections at exit would look at everything once more
        except InputError as error:
            report(error.problems)
            ctx.exit(EXIT_ERROR)
        except ApiError as error:
            report([Problem(str(error))])
            ctx.exit(EXIT_ERROR)
        except BrokenPipeError:
            # Python flushes stdout again on exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            ctx.exit(EXIT_ERROR)
        except KeyboardInterrupt:
            ctx.exit(EXIT_ERROR)
        except (click.ClickException, click.exceptions.Exit):
            raise
        except Exception as error:
            # Python's own exit status, 1, would read as "there are differences".
            sys.excepthook(type(error), error, error.__traceback__)
            ctx.exit(EXIT_ERROR)


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(package_name="template-reconciler")
def main() -> None:
    """Kubernetes operators from folders of Jinja2 templates.

    Exit status: 0 fine or no difference, 1 differences or failed checks, 2 error.
    """
    # Manifests are UTF-8 whatever the locale.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
