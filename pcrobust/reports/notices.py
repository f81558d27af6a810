"""What a report says beside its tables: verdicts, failures and notes."""

from pcrobust.results.requirements import Check
from pcrobust.results.results import Results


def notices(results: Results) -> list[str]:
    """The worst news first: what failed, then what did not run, and last what is merely worth knowing."""
    checks, rows = results.latest.checks, results.typed_rows
    return [
        *(_verdict(check) for check in checks if check.measured_failure),
        *(f"Failed: {row.short_id}: {row.reason}" for row in rows if row.status == "failed"),
        *(_verdict(check) for check in checks if not check.passed and not check.measured_failure),
        *dict.fromkeys(f"Not run: {row.reason}" for row in rows if row.status == "skipped"),
        *(_verdict(check) for check in checks if check.passed),
        *[f"Not part of the latest run: {', '.join(results.carried)}"] * bool(results.carried),
        *_notes(results),
    ]


def _verdict(check: Check) -> str:
    outcome = "Met" if check.passed else "NOT MET"
    return f"{outcome}: {check.requirement} for {check.experiment}/{check.subject}: {check.reason}"


def _notes(results: Results) -> list[str]:
    noted: dict[str, list[str]] = {}
    for row in results.typed_rows + results.worst_case_rows:
        for note in row.notes:
            noted.setdefault(note, []).append(row.short_id)
    return [
        f"Note on {ids[0]}{f' and {len(ids) - 1} more' * (len(ids) > 1)}: {note}"
        for note, ids in noted.items()
    ]
