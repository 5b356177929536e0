"""Checks that a secret value has reached nothing that people or logs can read."""

import base64
import json
from urllib.parse import quote_plus


def assert_never_shown(secret, kube, kind, *texts):
    """`texts` are logs and previews. The Events, the resources' status and the audit log are fetched."""
    places = [*texts, json.dumps(kube.list("Event")), json.dumps(kube.list(kind))]
    places.append(kube.cluster.audit_log.read_text(errors="replace"))
    for form in (secret, quote_plus(secret), base64.b64encode(secret.encode()).decode()):
        assert [at for at, text in enumerate(places) if form in text] == []
