"""cert-manager's Certificate CRD, rebuilt from models that were generated from it."""

from cloudcoil.models.cert_manager.v1 import CertificateSpec

from tests.support.objects import crd


def _structural(schema, definitions):
    if "$ref" in schema:
        return _structural(definitions[schema["$ref"].rpartition("/")[2]], definitions)
    if "anyOf" in schema:
        return _structural(next(item for item in schema["anyOf"] if item.get("type") != "null"), definitions)
    result = {key: schema[key] for key in ("type", "enum", "required") if key in schema}
    for key in ("items", "additionalProperties"):
        if isinstance(schema.get(key), dict):
            result[key] = _structural(schema[key], definitions)
    if "properties" in schema:
        result["properties"] = {
            key: _structural(item, definitions) for key, item in schema["properties"].items()
        }
    return result


def certificate_crd():
    schema = CertificateSpec.model_json_schema(by_alias=True)
    return crd("Certificate", _structural(schema, schema["$defs"]), "cert-manager.io")
