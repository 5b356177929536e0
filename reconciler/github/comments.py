"""Keeps one comment for each path or environments file on a pull request."""

import hashlib
import json
import re
import urllib.error
import urllib.request
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

_NEXT_PAGE = re.compile(r'<([^>]+)>;\s*rel="next"')


class ReadOnly(Exception):
    """The token may not comment, as in a pull request from a fork."""


@dataclass(frozen=True)
class Comments:
    api: str
    repository: str
    pull_request: int
    token: str = field(repr=False)

    def keep(self, environment: str, text: str, *, is_worth_a_new_one: bool) -> None:
        marker = f"<!-- template-reconciler {hashlib.sha256(environment.encode()).hexdigest()[:16]} -->\n"
        issues, body = f"{self.api}/repos/{self.repository}/issues", marker + text
        listing = f"{issues}/{self.pull_request}/comments"
        marked = [
            item
            for item in self._all(f"{listing}?per_page=100")
            if (item.get("body") or "").startswith(marker)
        ]
        # Check the author: anyone could post the marker, and then edit the preview in their comment.
        author = marked and self._login()
        ours = next((item for item in marked if self._is_by(item, author or None)), None)
        if ours and ours["body"].strip() != body.strip():
            self._request("PATCH", f"{issues}/comments/{ours['id']}", body)
        elif not ours and is_worth_a_new_one:
            self._request("POST", listing, body)

    def _login(self) -> str | None:
        """None for a workflow's or an app's token, which has no user."""
        try:
            return str(self._request("GET", f"{self.api}/user")[0]["login"])
        except ReadOnly:
            return None

    @staticmethod
    def _is_by(comment: Any, login: str | None) -> bool:
        user = comment.get("user") or {}
        return bool(user.get("login") == login if login else user.get("type") == "Bot")

    def _all(self, url: str) -> Iterator[Any]:
        while True:
            page, links = self._request("GET", url)
            yield from page
            following = _NEXT_PAGE.search(links)
            if not following or not following[1].startswith(f"{self.api}/"):
                return
            url = following[1]

    def _request(self, method: str, url: str, body: str | None = None) -> tuple[Any, str]:
        data = None if body is None else json.dumps({"body": body}).encode()
        headers = {"Accept": "application/vnd.github+json", "Content-Type": "application/json"}
        request = urllib.request.Request(url, data, headers, method=method)
        request.add_unredirected_header("Authorization", f"Bearer {self.token}")
        try:
            with urllib.request.urlopen(request, timeout=60) as response:
                return json.load(response), response.headers.get("Link", "")
        except urllib.error.HTTPError as error:
            if error.code == 403 and error.headers.get("X-RateLimit-Remaining") != "0":
                raise ReadOnly from None
            raise
