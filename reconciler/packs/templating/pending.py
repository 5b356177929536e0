"""Stand-ins for what a render cannot see: a live field that is not there yet, or an unread object."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, NoReturn

from reconciler.manifests.paths import FieldPath, format_path

_PENDING, _UNREAD = "(known after apply: ", "(unknown: "


def has_placeholder(value: Any) -> bool:
    return isinstance(value, str) and (_PENDING in value or value.startswith(_UNREAD))


def has_unknown_part(text: str) -> bool:
    return _PENDING in text or _UNREAD in text


class LiveField(NamedTuple):
    """A field of one of the resource's own objects, as a template named it."""

    kind: str
    name: str
    # None if the template gave none.
    namespace: str | None
    path: FieldPath = ()
    # The held object by way of whose checksum or generated value it is awaited.
    through: str = ""
    # False if that object may be in any of several held templates, which wait for different fields.
    is_certain: bool = True
    # For a probe's result: why there is none.
    why: str = ""

    @property
    def source(self) -> "LiveField":
        return LiveField(self.kind, self.name, self.namespace)

    def __str__(self) -> str:
        text = f"{self.kind}/{self.name} {format_path(self.path)}".rstrip() + f" ({self.why})" * bool(
            self.why
        )
        return f"{text} by way of {self.through}" if self.through else text


class NotKnown(Exception):
    """A template branched, looped or computed on a pending value, so none of its output can be trusted."""

    def __init__(self, awaited: tuple[LiveField, ...]) -> None:
        super().__init__(", ".join(map(str, awaited)))
        self.awaited = awaited
        # The template's file and line.
        self.place: tuple[str, int] = "", 0


class Pending:
    """It can be written out, passed on and asked for a field. Anything else raises NotKnown."""

    __slots__ = ("awaited", "on_skip", "text")

    def __init__(
        self, awaited: tuple[LiveField, ...], text: str, on_skip: Callable[[tuple[LiveField, ...]], None]
    ) -> None:
        """`text` is printed in its place. `on_skip` is told when a template goes on without the value."""
        self.awaited, self.text, self.on_skip = awaited, text, on_skip

    def field(self, key: Any) -> "Pending":
        self.refuse()

    def skip(self) -> None:
        self.on_skip(self.awaited)

    def refuse(self, *_: object) -> NoReturn:
        raise NotKnown(self.awaited)

    __bool__ = __len__ = __iter__ = __contains__ = __getitem__ = __call__ = __hash__ = refuse
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = refuse
    __str__ = __repr__ = __format__ = __int__ = __float__ = __index__ = __abs__ = __neg__ = __pos__ = refuse
    __add__ = __sub__ = __mul__ = __truediv__ = __floordiv__ = __mod__ = __pow__ = refuse
    __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __rfloordiv__ = __rmod__ = __rpow__ = refuse


def placeholder(what: object) -> str:
    return f"{_PENDING}{what})"


class PendingField(Pending):
    __slots__ = ()

    @classmethod
    def at(cls, field: LiveField, on_skip: Callable[[tuple[LiveField, ...]], None]) -> "PendingField":
        return cls((field,), placeholder(field), on_skip)

    def field(self, key: Any) -> Pending:
        if not isinstance(key, str | int):
            self.refuse()
        (own,) = self.awaited
        return self.at(own._replace(path=(*own.path, key)), self.on_skip)


class PendingRead(PendingField):
    """At admission, an object that the pack reads."""

    __slots__ = ()


def refuse_to_skip(awaited: tuple[LiveField, ...]) -> NoReturn:
    """An `on_skip` that holds the template, even if it has a default for the value."""
    raise NotKnown(awaited)


class PromisedText(Pending):
    """In a preview, a text in a nested resource's spec that its parent will have filled in."""

    __slots__ = ()

    def __bool__(self) -> bool:  # type: ignore[override]
        return True


class PartialMap(dict[str, Any]):
    """A map that gives a pending value for a key that it lacks."""

    def __contains__(self, key: Any) -> bool:
        value = self[key]
        if isinstance(value, Pending):
            value.skip()
        return not isinstance(value, Pending)


class PartialList(list[Any]):
    """A list that gives a pending value for an item that it lacks. So does what is filtered out of it."""

    def derived(self, items: list[Any]) -> "PartialList":
        raise NotImplementedError


class UnknownObject(dict[str, Any]):
    """An object that the pack reads and the input files lack. It is true, empty, and its own every field."""

    def __init__(self, what: str, on_guess: Callable[[str], None], *, exists: bool = False) -> None:
        """`on_guess` is told when a template's output depends on those answers."""
        super().__init__()
        self._what, self._on_guess, self._exists = what, on_guess, exists

    def guess(self) -> None:
        self._on_guess(self._what)

    def __missing__(self, key: str) -> "UnknownObject":
        return UnknownObject(self._what, self._on_guess)

    def __bool__(self) -> bool:
        if not self._exists:
            self.guess()
        return True

    def __iter__(self) -> Iterator[str]:
        self.guess()
        return iter(())

    def __len__(self) -> int:
        self.guess()
        return 0

    def __contains__(self, key: object) -> bool:
        self.guess()
        return False

    def __eq__(self, other: object) -> bool:
        self.guess()
        return super().__eq__(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __str__(self) -> str:
        return f"{_UNREAD}{self._what})"
