"""Finds an environment's own packs. A pull request can edit the file, so an address needs consent."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from reconciler.manifests.problems import InputError, Problem
from reconciler.packs.loader import bundled_pack
from reconciler.packs.pack import BUNDLED
from reconciler.preview.environments.file import Entry


class OwnPacks(ExitStack):
    """The folders of an address last until it is closed."""

    def __init__(self, allowed_prefixes: Sequence[str] = ()) -> None:
        super().__init__()
        self._allowed = allowed_prefixes
        # Each address is tried once, so that all environments and both sides see one revision of a tag.
        self._fetched: dict[str, list[Path] | InputError] = {}

    def folders(self, entry: Entry) -> list[Path]:
        """Raises InputError."""
        folders: list[Path] = []
        for source in entry.packs:
            if isinstance(source, Path):
                folders.append(source)
            else:
                folders += [bundled_pack(source)] if source.startswith(BUNDLED) else self._fetch(source)
        return folders

    def _fetch(self, text: str) -> list[Path]:
        # Most previews start sooner without these.
        from reconciler.inputs.remote.addresses import is_under, parse_address
        from reconciler.inputs.remote.cache import PackCache
        from reconciler.inputs.remote.fetch import Fetcher

        address = parse_address(text)
        if not any(is_under(address, prefix) for prefix in self._allowed):
            message = f"is not fetched: if you trust it, add --allow-source {address.place}"
            raise InputError(Problem(message, file=str(address)))
        if text not in self._fetched:
            try:
                self._fetched[text] = self.enter_context(Fetcher(address, PackCache())).folders()
            except InputError as error:
                self._fetched[text] = error
        if isinstance(result := self._fetched[text], InputError):
            raise result
        return result
