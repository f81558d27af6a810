"""Prints docs/kit.md, from the signatures and docstrings of the public names."""

import annotationlib
import importlib
import inspect
import re
from functools import cached_property

HEAD = """# The kit

The parts that plugins are written from. [Plugins](plugins.md) explains the contracts.
In the shapes below, B counts the clouds of a batch, N the rows of its largest cloud, and K chosen points.
`python -m tests.kit_page` makes this page.
"""
# Those of the top level are on other pages, but for these.
TOP = ("Goal", "margin", "CloudPair", "Score", "Wrapper", "capability")
LAYERS = {
    "pcrobust.nn.layers": ("NormalisedLinear", "Dense", "Pointwise", "PooledLinear"),
    "pcrobust.nn.local_layers": (
        *("EdgeConv", "Grouped", "Relative", "grouped_linear"),
        *("neighbour_max", "flat_rows", "in_pairs"),
    ),
}
VALUES = {
    "SAFE_MARGIN": "How far below zero a margin has to be, so that rounding cannot undo the success.",
    "Mode": "The type of a threat's `mode`.",
    "Bound": "The type of a threat's `bound`.",
    "MAX_POINTS": "The most points that a cloud may have.",
    "UpAxis": "The type of an axis's name, with its sign.",
    "ARRAY_SUFFIXES": "Those that `read_arrays` reads.",
}


def public_names():
    kits = [f"pcrobust.{name}" for name in ("attacks", "data", "models", "nn")]
    return {"pcrobust": TOP} | {kit: importlib.import_module(kit).__all__ for kit in kits} | LAYERS


def line(name, thing):
    call = ""
    if callable(thing) and not (inspect.isclass(thing) and issubclass(thing, Exception)):
        signature = inspect.signature(thing, annotation_format=annotationlib.Format.STRING)
        parts = (part.replace(annotation=part.empty) for part in signature.parameters.values())
        call = f"({', '.join(str(part) for part in parts if part.name != 'self')})"
    text = VALUES.get(name) or re.sub(r"\s+", " ", thing.__doc__).strip()
    return f"| `{name}{call * (name not in VALUES)}` | {text.replace('|', '&#124;')} |"


def lines_for(name, thing):
    yield line(name, thing)
    for member, value in vars(thing).items() if inspect.isclass(thing) else ():
        is_own = inspect.isfunction(value) or isinstance(value, property | cached_property)
        if is_own and value.__doc__ and not member.startswith("_"):
            yield line(f"{name}.{member}", value)


def page():
    parts = [HEAD]
    for module, names in public_names().items():
        found = importlib.import_module(module)
        rows = (row for name in names for row in lines_for(name, getattr(found, name)))
        parts += [f"## {module}\n", "| Name | Meaning |\n|---|---|", *rows, ""]
    return "\n".join(parts)


if __name__ == "__main__":
    print(page(), end="")
