"""The key under which release 0.3.0 stored a checkpoint, in format 1. It covered the files of plugins."""

import hashlib
import sys
from pathlib import Path
from typing import Any

from pcrobust.plugins.contracts import Plugin
from pcrobust.suites.choices import ModelChoice
from pcrobust.support.hashing import digest
from pcrobust.support.sources import Sources

# Of the plugins that came with that release.
_FILE_HASHES = {
    "corruption": "511b9afc3bee388733f6cc137d564706544965cf18c6056cfe1c18319fcbfc4a",
    "frontier": "f91cd3267c7c00dca228f850b8b8a2dc9dfd77975566da8912b71b9a13df75b6",
    "minimal": "bdeeb8edf301cf843e8dbde0802e76839748391aee6d415b56a445b64a57fc13",
    "pgd": "d04e4cbbf73f54ec252e8575e32a8a58838a57cf01a16daf480f212efc078217",
    "random_search": "5a3f422559a1df22256c4a4efd2c3f62967061fa25764c75dd811911a6a21d4a",
    "rotation": "0255297030ae6febf69c9802bd14e6cf80c59933299b0058e21eb9e5a65659d1",
    "saliency": "98e1cd6771405898fee79e29b3e64ddafe7129f22acb04a0e6ac69a697d65831",
    "sinks": "3174628afbfc87949044287f69889a5e744d5859acbaf1634da7692eb7057236",
    "sticks": "5e08d4041fa7b7f43ddbf8361d5c461798afbcc010b484e042d059139357230e",
    "wicker": "63cf988e7d938a5d07f5e5d9a6ecd096c77efe2b8fe19ea4680ab8a5744b7233",
    "xiang": "3a48b5c0ff117ee547cc549098011c01c5290f47db2da6f885d18df7b150f220",
    "adversarial": "ab0423c315c0e8c0eb3c655db53aa6581f928fdaeeb1e4788d0c4682e7a591a1",
    "manifold": "71dfbffa548c20a2a89e4da7f62747a17bd0a19ecd3302731f28bfb09078bef0",
    "metasets": "4e96ea50eb15f642c828f87937d3e0abe5f66d7c67f3b2b77a97d8c886d84ce1",
    "standard": "befaa520e3195949b5a64d13ae92d40028f4de26b616783ef1ded04ffd000217",
}
# Parameters that those did not have, with the values that change nothing.
_ADDED_SINCE: dict[str, dict[str, Any]] = {"pgd": {"momentum": 0}, "frontier": {"effort": 1}}


def format_1_key(card: dict[str, Any], choice: ModelChoice, sources: Sources) -> str:
    card = {name: value for name, value in card.items() if name != "code_sha256"}
    if root := getattr(choice.plugin, "root", None):
        loaded = (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values()))
        files = [*sources.files, *map(Path, filter(None, loaded))]
        own = (
            file
            for file in files
            if file.is_relative_to(root.resolve()) and "site-packages" not in file.parts
        )
        card["code_sha256"] = digest(sorted({_hash(file) for file in own if file.is_file()}))
    if "scheme" in card:
        params = choice.scheme.params
        if attack := choice.training_attack:
            params |= {"attack": (_identity(attack.plugin, attack.plugin.params), attack.threat.model_dump())}
        card["scheme_sha256"] = _identity(choice.scheme, params)
    return digest(card)


def _identity(plugin: Plugin, params: dict[str, Any]) -> str:
    file = getattr(sys.modules.get(type(plugin).__module__), "__file__", None)
    hashes = [_FILE_HASHES.get(plugin.name) or _hash(Path(file))] if file else []
    added = _ADDED_SINCE.get(plugin.name, {}).items()
    params = {name: value for name, value in params.items() if (name, value) not in added}
    version = 2 if plugin.name == "frontier" else plugin.version  # training goes on against today's
    return digest(plugin.name, version, params, digest(hashes))


def _hash(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()
