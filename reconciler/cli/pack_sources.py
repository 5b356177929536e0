"""What --packs may name: a folder, bundled:NAME, or an address. Only an address imports what fetches it."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import click

from reconciler.packs.fetched import is_address
from reconciler.packs.loader import bundled_pack
from reconciler.packs.pack import BUNDLED

if TYPE_CHECKING:
    from reconciler.inputs.remote.addresses import Address

Source: TypeAlias = "Path | Address"


class SourceType(click.ParamType[Source]):
    name = "source"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            if is_address(str(value)):
                from reconciler.inputs.remote.addresses import parse_address

                return parse_address(str(value))
            if str(value).startswith(BUNDLED):
                return bundled_pack(value)
        except ValueError as error:
            self.fail(str(error), param, ctx)
        return click.Path(exists=True, file_okay=False, path_type=Path).convert(value, param, ctx)


def fetched(sources: Sequence[Source]) -> tuple[Path, ...]:
    """The sources as folders. Those of an address last until the command ends. Raises InputError."""
    folders: list[Path] = []
    for source in dict.fromkeys(sources):
        if isinstance(source, Path):
            folders.append(source)
            continue
        from reconciler.inputs.remote.cache import PackCache
        from reconciler.inputs.remote.fetch import Fetcher

        folders += click.get_current_context().with_resource(Fetcher(source, PackCache())).folders()
    return tuple(folders)


def fetch_option(ctx: click.Context, _: click.Parameter, sources: Sequence[Source]) -> tuple[Path, ...]:
    return () if ctx.resilient_parsing else fetched(sources)


def allowed_source(text: str) -> str:
    from reconciler.inputs.remote.addresses import parse_prefix

    return parse_prefix(text)
