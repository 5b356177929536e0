"""The API server's answer to a request that failed."""

from typing import NamedTuple, Self

_DECODING_FAILURES = (
    "failed to create typed patch object",
    "failed to convert new object",
    "illegal base64 data",
)


class Cause(NamedTuple):
    field: str
    reason: str
    message: str


class ApiError(Exception):
    """`code` is the HTTP status, or 0 where no answer came: the request may then have taken effect."""

    def __init__(
        self, code: int, message: str, causes: tuple[Cause, ...] = (), retry_after: float = 0
    ) -> None:
        super().__init__(message)
        self.code = code
        self.causes = causes
        self.retry_after = retry_after

    def anew(self) -> Self:
        """For keeping an error, or raising a kept one. A traceback holds the variables of every function
        that it passed, and grows with each raise.
        """
        return type(self)(self.code, str(self), self.causes, self.retry_after)

    @property
    def is_invalid(self) -> bool:
        """The same request will never succeed. An apply that breaks the schema is answered with 500."""
        breaks_schema = self.code == 500 and any(text in str(self) for text in _DECODING_FAILURES)
        return breaks_schema or self.code in (400, 413, 422)

    @property
    def is_namespace_terminating(self) -> bool:
        return any(cause.reason == "NamespaceTerminating" for cause in self.causes)
