"""What the page says of how a run was made."""

from typing import NamedTuple

from pcrobust.results.results import Results

NOT_RECORDED = "not recorded"


class Fact(NamedTuple):
    name: str
    value: str


def facts(results: Results) -> list[Fact]:
    origin, rows = results.origin, results.typed_rows
    runtimes = [runtime for row in rows for runtime in row.runtimes]
    former = {"pcrobust": results.release, "torch": _listed([each["torch"] for each in runtimes])}
    versions = origin.versions if origin else former
    threads = [
        f"{each['device']}, {each['threads']} thread{'s' * (each['threads'] > 1)}" for each in runtimes
    ]
    seeds = _listed([str(row.seed) for row in rows])
    return [
        Fact("Seed of the sample of clouds", str(origin.sample_seed) if origin else seeds),
        Fact("Seed of the attacks", seeds),
        Fact("Versions", ", ".join(f"{name} {number}" for name, number in versions.items())),
        Fact("Device", origin.device if origin else _listed([each["device"] for each in runtimes])),
    ] + [Fact("Attacks ran on", _listed(threads, "; "))] * bool(threads)


def hashes(results: Results) -> list[Fact]:
    found = []
    for row in results.typed_rows:
        subjects = {
            "weights": f"Weights of {row.model_label}",
            "source_weights": f"Weights of {row.source_label}",
            "data": f"The {row.clouds} clouds of {row.labels['dataset']}",
            "attacked_clouds": f"The clouds of {row.labels['attack']}",
        }
        found += [Fact(subjects[kind], value) for kind, value in row.hashes.items() if row.ok]
    return sorted(dict.fromkeys(found), key=lambda fact: fact.name, reverse=True)


def _listed(values: list[str], between: str = ", ") -> str:
    return between.join(dict.fromkeys(values)) or NOT_RECORDED
