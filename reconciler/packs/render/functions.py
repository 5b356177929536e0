"""The functions that templates can call, for one render: `file`, `generated` and `checksum`."""

import base64
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from jinja2 import TemplateRuntimeError

from reconciler.manifests import secrets
from reconciler.manifests.objects import Json, Manifest, dig, digest
from reconciler.manifests.problems import InputError, Problem, did_you_mean
from reconciler.packs.pack import Pack
from reconciler.packs.render.rendered import Rendered, Rendering
from reconciler.packs.templating.fragments import as_data
from reconciler.packs.templating.pending import LiveField, Pending, PendingRead, UnknownObject, placeholder

PLACEHOLDER = "(generated)"
_LENGTHS = range(8, 1025)
_NOT_CONTENT = ("apiVersion", "kind", "metadata", "status")


def file_of(pack: Pack, name: str) -> str:
    if name not in pack.files:
        raise TemplateRuntimeError(f'the pack has no file "files/{name}"{did_you_mean(name, pack.files)}')
    return pack.files[name]


class Functions:
    def __init__(
        self,
        pack: Pack,
        live_secrets: Mapping[str, Manifest],
        new_value: Callable[[int], str] | None,
        redactor: secrets.Redactor,
        on_skip: Callable[[tuple[LiveField, ...]], None],
    ) -> None:
        self._redactor, self._on_skip = redactor, on_skip
        self._pack, self._live_secrets, self._new_value = pack, live_secrets, new_value
        # Generated values, by Secret name and key.
        self._generated: dict[tuple[str, str], str] = {}
        self._fresh: set[tuple[str, str]] = set()
        # Checksums by kind and name. They are known only after patching, so the templates run again.
        self._sibling_sums: dict[tuple[str, str], str] = {}
        # What each held object waits for, by kind and name. Its checksum and its new values wait too.
        self._held: dict[tuple[str, str], tuple[LiveField, ...]] = {}
        # A template is held, and may be the one that renders a Secret.
        self._is_incomplete = False

    def for_templates(self) -> dict[str, Callable[..., Any]]:
        return {"file": self._file, "generated": self._generate, "checksum": self._checksum}

    @property
    def generated_values(self) -> tuple[str, ...]:
        return tuple(self._generated.values())

    def _file(self, name: str) -> str:
        return file_of(self._pack, name)

    def _generate(self, secret: str, key: str, length: int = 32) -> str | Pending:
        if length not in _LENGTHS:
            raise TemplateRuntimeError(f"a generated value has {_LENGTHS[0]} to {_LENGTHS[-1]} characters")
        if (secret, key) not in self._generated:
            stored = dig(self._live_secrets.get(secret), "data", key)
            if not stored:
                self._fresh.add((secret, key))
            fresh = "" if stored else self._new_value(length) if self._new_value else PLACEHOLDER
            try:
                self._generated[secret, key] = fresh or base64.b64decode(stored).decode()
            except ValueError:
                raise TemplateRuntimeError(
                    f"{key} in Secret/{secret} is not text: change or remove it"
                ) from None
            self._redactor.learn_texts([self._generated[secret, key]])
        # A value that cannot be stored yet would be another one in the next pass.
        if (secret, key) in self._fresh and (awaited := self._held.get(("Secret", secret))):
            return Pending(awaited, PLACEHOLDER, self._on_skip)
        return self._generated[secret, key]

    def _checksum(self, what: Any, name: str | None = None) -> str | Pending:
        if name is None:
            items = what if isinstance(what, list) else [what]
            if unknown := [str(item) for item in items if isinstance(item, UnknownObject)]:
                return " ".join(unknown)
            if unread := [item for item in items if isinstance(item, PendingRead)]:
                return Pending(unread[0].awaited, unread[0].text, self._on_skip)
            return _sum_of([_content(as_data(item)) for item in items])
        checksum = self._sibling_sums.setdefault((what, name), "pending")
        if awaited := self._held.get((what, name)):
            # The sum of its placeholders is shown, so that a preview sees the object's other changes.
            return Pending(awaited, placeholder(f"checksum of {what}/{name}, now {checksum}"), self._on_skip)
        return checksum

    def update(self, rendering: Rendering) -> bool:
        """Recomputes what depends on the rendered objects. True if the templates must run again."""
        wanted = [*self._sibling_sums, *(("Secret", secret) for secret, _ in sorted(self._fresh))]
        by_name = {(item.id.kind, item.id.name): item for item in rendering.objects} if wanted else {}
        is_certain = len(rendering.held_templates) == 1
        unsettled = tuple(
            field._replace(is_certain=is_certain)
            for held in rendering.held_templates
            for field in held.awaited
        )
        before = dict(self._sibling_sums), dict(self._held)
        for key in wanted:
            if awaited := by_name[key].awaited if key in by_name else unsettled:
                self._held.setdefault(key, tuple(field._replace(through="/".join(key)) for field in awaited))
        for kind, name in self._sibling_sums:
            if item := by_name.get((kind, name)):
                self._sibling_sums[kind, name] = _sum_of([_content(secrets.as_stored(item.manifest))])
            elif not unsettled:
                hint = did_you_mean(f"{kind}/{name}", (item.id.short for item in rendering.objects))
                raise InputError(
                    Problem(f"checksum: {kind}/{name} is not rendered{hint}", file=self._pack.origin)
                )
        self._is_incomplete = bool(unsettled)
        return before != (self._sibling_sums, self._held)

    def mark_generated(self, objects: Sequence[Rendered]) -> Iterator[Rendered]:
        """Marks new generated values. Each must be stored unchanged, or every pass would renew it."""
        stored = {
            item.id.name: secrets.as_stored(item.manifest)
            for item in objects
            if self._generated and secrets.is_secret(item.manifest)
        }
        for (secret, key), value in self._generated.items():
            is_held = ("Secret", secret) in self._held or (self._is_incomplete and secret not in stored)
            if not is_held and dig(stored.get(secret), "data", key) != secrets.encode(value):
                message = (
                    f"generated: render Secret/{secret} with this very value under {key}, where it is kept"
                )
                raise InputError(Problem(message, file=self._pack.origin))
        for item in objects:
            keys = frozenset(
                key
                for secret, key in self._fresh
                if secret == item.id.name and secrets.is_secret(item.manifest) and not item.awaited
            )
            yield replace(item, fresh_keys=item.fresh_keys | keys) if keys else item


def _content(value: Json) -> Json:
    """The part that a checksum covers: no metadata, nor a Secret's type, which the server defaults."""
    if not (isinstance(value, dict) and {"apiVersion", "kind"} <= value.keys()):
        return value
    ignored = (*_NOT_CONTENT, "type") if secrets.is_secret(value) else _NOT_CONTENT
    return {key: item for key, item in value.items() if key not in ignored and item != {}}


def _sum_of(value: Json) -> str:
    return digest(value)[:16]
