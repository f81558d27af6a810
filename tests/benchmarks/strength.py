"""`frontier` beside `minimal` on the clouds that both break, from runs of strength.yaml.

python -m tests.benchmarks.strength DIR [DIR ...]
"""

import sys

from tabulate import tabulate

import pcrobust


def main(folders):
    rows = [(row, run.records(row["id"])) for run in map(pcrobust.load_results, folders) for row in run.rows]

    def subject(row):
        network = "pointnet" if row["model"] == "module" else row["model"]  # the plain one has its weights
        return network, row["threat"]["mode"], row["defense"], row["clouds"]

    minimal = {subject(row): records for row, records in rows if row["attack"] == "minimal"}
    lines = []
    for row, ours in rows:
        if row["attack"] == "frontier" and (theirs := minimal.get(subject(row))):
            both = ours["success"] & theirs["success"]
            means = [
                part[name][both].mean() for name in ("points", "hausdorff_sq") for part in (ours, theirs)
            ]
            lines.append((row["id"], row["success_rate"], both.sum(), *means))
    print(
        tabulate(
            lines, ("", "success", "both", "points", "minimal's", "Hausdorff²", "minimal's"), floatfmt=".3g"
        )
    )


if __name__ == "__main__":
    main(sys.argv[1:])
