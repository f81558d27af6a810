"""YAML as people write it: no code, no silently repeated keys, and numbers that are numbers."""

import re
from collections.abc import Hashable
from pathlib import Path
from typing import Any

import yaml

from pcrobust.errors import InputError

MAX_CHARACTERS = 250_000
MAX_VALUES = 100_000  # aliases can make a small file describe billions

_TAG = "tag:yaml.org,2002:"


class _Loader(yaml.SafeLoader):
    """Reads scalars as YAML 1.2 does: 1e-2 is a number, 010 is ten, and 2024-01-01 is text."""

    yaml_implicit_resolvers = {
        first: [(tag, form) for tag, form in forms if tag.removeprefix(_TAG) in ("bool", "null", "merge")]
        for first, forms in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_document(self, node: yaml.Node) -> Any:
        _check_tree(node)
        return super().construct_document(node)


_Loader.add_implicit_resolver(f"{_TAG}int", re.compile(r"[-+]?\d[\d_]*$"), "-+0123456789")
_Loader.add_implicit_resolver(
    f"{_TAG}float", re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"), "-+.0123456789"
)
_Loader.add_constructor(f"{_TAG}int", lambda _, node: int(node.value))


def _check_tree(root: yaml.Node) -> None:
    pending, visited = [root], 0
    while pending:
        node = pending.pop()
        visited += 1
        if visited + len(pending) > MAX_VALUES:
            raise InputError(f"it has more than {MAX_VALUES:,} values, counting each use of an alias")
        if isinstance(node, yaml.SequenceNode):
            pending += node.value
        elif isinstance(node, yaml.MappingNode):
            _check_keys(node)
            pending += [part for pair in node.value for part in pair]


def _check_keys(mapping: yaml.MappingNode) -> None:
    seen = set()
    for key, _ in mapping.value:
        if isinstance(key.value, Hashable):
            if key.value in seen:
                raise InputError(f"line {key.start_mark.line + 1}: the key {key.value!r} is given twice")
            seen.add(key.value)


def parse_yaml(text: str, where: Path | str) -> Any:
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"{where} has more than {MAX_CHARACTERS:,} characters")
    if pasted := re.search(r"(^|[:,-]) *\xa0", text, re.MULTILINE):
        line_number = text.count("\n", 0, pasted.end()) + 1
        raise InputError(f"{where}: line {line_number} has a no-break space where YAML needs a plain one")
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        context = f" ({error.context} from line {error.context_mark.line + 1})" if error.context_mark else ""
        raise InputError(f"{where}: {line}{error.problem}{context}") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InputError(f"{where}: {' '.join(str(error).split())}") from None
