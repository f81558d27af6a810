"""The JSON Schema of suite files, from the same fields that validate them."""

from typing import Any

from pydantic.json_schema import models_json_schema

from pcrobust.plugins.registry import KINDS, Registry
from pcrobust.suites.schema import SuiteFile

Schema = dict[str, Any]


def suite_schema(registry: Registry) -> Schema:
    plugins = {plural: registry.classes(kind) for plural, kind in KINDS.items()}
    classes: list[Any] = [SuiteFile, *(plugin for named in plugins.values() for plugin in named.values())]
    references, schema = models_json_schema([(kind, "validation") for kind in classes])
    parts, experiment = schema["$defs"], schema["$defs"]["ExperimentEntry"]["properties"]
    for plural, named in plugins.items():
        shared: Schema = {} if plural in ("schemes", "metrics") else {"label": {"type": ["string", "number"]}}
        if plural == "attacks":
            shared |= {"version": {"type": "integer"}, **parts["Threat"]["properties"]}
        if plural == "models":
            shared |= {"scheme": {"$ref": "#/$defs/schemes"}, "trained_on": {"$ref": "#/$defs/datasets"}}
        forms = []
        for name, plugin in named.items():
            reference = references[plugin, "validation"]
            entry = parts[reference["$ref"].rpartition("/")[2]]
            entry["properties"] = {"name": {"const": name}, **shared, **entry["properties"]}
            forms += [reference] + [{"const": name}] * ("required" not in entry)
            entry["required"] = ["name", *entry.get("required", ())]
        parts[plural] = {"anyOf": forms}
        if plural in experiment:
            experiment[plural] = _one_or_more({"$ref": f"#/$defs/{plural}"})
    chain = {"type": "array", "items": {"$ref": "#/$defs/defenses"}, "minItems": 1}
    experiment["defenses"]["anyOf"][1]["items"] = {"anyOf": [chain["items"], chain]}
    experiment["transfer_to"] = experiment["models"]
    suite = parts.pop("SuiteFile")
    for fields, name in (experiment, "published"), (suite["properties"], "plugins"):
        fields[name] = _one_or_more(fields[name]["items"])
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **suite, "$defs": parts}


def _one_or_more(item: Schema) -> Schema:
    return {"anyOf": [item, {"type": "array", "items": item}]}
