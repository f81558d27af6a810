"""`pcrobust list`: the plugins, described from their own fields."""

import inspect
import json
from typing import Any

from tabulate import tabulate

from pcrobust.plugins.contracts import Attack, Plugin
from pcrobust.plugins.registry import KINDS, Registry

Catalogue = dict[str, list[dict[str, Any]]]


def catalogue(registry: Registry) -> Catalogue:
    return {
        plural: [_describe(plugin, registry.providers[plugin]) for plugin in registry.classes(kind).values()]
        for plural, kind in KINDS.items()
    }


def catalogue_text(plugins: Catalogue) -> str:
    lines = []
    for plural, entries in plugins.items():
        lines.append(plural.capitalize())
        for entry in entries:
            lines.append(f"  {entry['name']}: {_summary(entry)}")
            rows = [
                (name, _values(field), field.get("description", ""))
                for name, field in entry["params"].items()
            ]
            lines += [
                f"      {line}"
                for line in tabulate(rows, tablefmt="plain", disable_numparse=True).splitlines()
            ]
        lines.append("")
    return "\n".join(lines).rstrip()


def catalogue_markdown(plugins: Catalogue) -> str:
    parts = ["# Reference", "Every plugin and parameter. `pcrobust list --markdown` makes this page."]
    for plural, entries in plugins.items():
        parts.append(f"## {plural.capitalize()}")
        for entry in entries:
            parts += [f"### {entry['name']}", _summary(entry)]
            rows = [
                f"| `{name}` | {_values(field).replace(' | ', ', ')} | {field.get('description', '')} |"
                for name, field in entry["params"].items()
            ]
            if rows:
                parts.append(
                    "\n".join(["| Parameter | Default, other choices | Meaning |", "|---|---|---|", *rows])
                )
    return "\n\n".join(parts)


def _summary(entry: dict[str, Any]) -> str:
    lists = (f" {key.capitalize()}: {', '.join(entry[key])}." for key in ("modes", "bounds") if key in entry)
    return entry["summary"] + "".join(lists)


def _describe(plugin: type[Plugin], provider: str) -> dict[str, Any]:
    return {
        "name": plugin.name,
        "summary": inspect.cleandoc(plugin.__doc__ or "").partition("\n")[0],
        "package": provider,
        "version": plugin.version,
        "params": plugin.model_json_schema().get("properties", {}),
    } | ({"modes": list(plugin.modes), "bounds": list(plugin.bounds)} if issubclass(plugin, Attack) else {})


def _values(field: dict[str, Any]) -> str:
    """The default, then any other choices."""
    if "default" not in field:
        return "(required)"
    values = (
        dict.fromkeys([field["default"], *field.get("enum", ())]) if "enum" in field else [field["default"]]
    )
    return " | ".join(value if isinstance(value, str) else json.dumps(value) for value in values)
