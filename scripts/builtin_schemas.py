"""Writes the schemas of the built-in kinds, from a real API server: the one that KUBECONFIG names.

Only what checking, comparing and merging need is kept, one type a line.
"""

import asyncio
import json
from pathlib import Path

from reconciler.kube.client import connect
from reconciler.kube.credentials import Credentials
from reconciler.kube.transport import Transport
from reconciler.manifests.objects import Json, Schema
from reconciler.manifests.schemas import catalog
from reconciler.manifests.schemas.validation import (
    INT_OR_STRING,
    LIST_KEYS,
    LIST_TYPE,
    PRESERVE_UNKNOWN,
    QUANTITY,
)

_SPECIAL: dict[str, Schema] = {
    "Quantity": {QUANTITY: True},
    "IntOrString": {INT_OR_STRING: True},
}
_KEPT = ("type", LIST_KEYS, catalog.MERGE_KEY, "x-kubernetes-patch-strategy")


def _compact(schema: Schema) -> Schema:
    result = {key: schema[key] for key in _KEPT if key in schema}
    if reference := schema.get("$ref") or schema.get("allOf", [{}])[0].get("$ref"):
        name = reference.rpartition("/")[2]
        result |= _SPECIAL.get(name.rpartition(".")[2], {"$ref": name})
    elif schema.get("type", "object") == "object" and not schema.keys() & {
        "properties",
        "additionalProperties",
    }:
        return {PRESERVE_UNKNOWN: True}
    if schema.get("default") not in (None, "", 0):
        result["default"] = schema["default"]
    if schema.get("format") == "byte":
        result["format"] = "byte"
    if schema.get(LIST_TYPE) == "set":
        result[LIST_TYPE] = "set"
    if "required" in schema:
        result[catalog.REQUIRED] = schema["required"]
    if "properties" in schema:
        result["properties"] = {name: _compact(field) for name, field in schema["properties"].items()}
    return result | {key: _compact(schema[key]) for key in ("items", "additionalProperties") if key in schema}


def _referenced(schema: Json) -> list[str]:
    if not isinstance(schema, dict):
        return []
    own = [schema["$ref"]] if isinstance(schema.get("$ref"), str) else []
    return own + [name for value in schema.values() for name in _referenced(value)]


async def generate(transport: Transport) -> str:
    # The server marks the APIs that it serves itself; the others come from CRDs.
    query = {"labelSelector": "kube-aggregator.kubernetes.io/automanaged=onstart"}
    services = await transport.request("GET", "/apis/apiregistration.k8s.io/v1/apiservices", query)
    kinds: dict[str, Json] = {}
    types: dict[str, Schema] = {}
    for service in services["items"]:
        group, version = service["spec"].get("group", ""), service["spec"]["version"]
        api_version = f"{group}/{version}".lstrip("/")
        root = f"/apis/{api_version}" if group else f"/api/{version}"
        schemas = (await transport.request("GET", f"/openapi/v3{root}"))["components"]["schemas"]
        types |= {name: _compact(schema) for name, schema in schemas.items()}
        for resource in (await transport.request("GET", root))["resources"]:
            identity = {"group": group, "version": version, "kind": resource["kind"]}
            names = [
                n for n, s in schemas.items() if identity in s.get("x-kubernetes-group-version-kind", ())
            ]
            if names and "/" not in resource["name"] and "patch" in resource["verbs"]:
                kinds[f"{api_version}/{resource['kind']}"] = {
                    "$ref": names[0],
                    "namespaced": resource["namespaced"],
                    "plural": resource["name"],
                }
    needed, pending = {}, _referenced(kinds)
    while pending:
        if (name := pending.pop()) not in needed:
            needed[name] = types[name]
            pending += _referenced(types[name])
    version = (await transport.request("GET", "/version"))["gitVersion"].partition("-")[0]
    return f'{{"kubernetes":"{version}",\n"kinds":{_lines(kinds)},\n"types":{_lines(needed)}}}\n'


def _lines(table: dict[str, Json]) -> str:
    rows = (f'"{name}":{json.dumps(table[name], separators=(",", ":"))}' for name in sorted(table))
    return "{\n" + ",\n".join(rows) + "\n}"


async def main(target: Path) -> None:
    async with connect(Credentials()) as client:
        text = await generate(client.transport)
    await asyncio.to_thread(target.write_text, text)


if __name__ == "__main__":
    asyncio.run(main(catalog.BUILTIN_FILE))
