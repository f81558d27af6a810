"""The clouds that the page's viewer shows, packed small."""

import base64
from collections.abc import Iterator

import numpy as np
from jinja2.utils import htmlsafe_json_dumps

from pcrobust.reports.examples import Example, examples
from pcrobust.results.results import Results
from pcrobust.results.row import Row

MOST_VIEWED_ROWS, MOST_EXAMPLES = 400, 24
REACH = 8  # the coordinate, in radii, that the largest 16-bit number stands for
_TYPICAL_EXAMPLE = 10_000  # bytes


def packed_examples(results: Results, budget: int) -> Iterator[str]:
    """As JSON. The rows share the `budget` of bytes."""
    rows = [row for row in results.typed_rows if row.successes and row.clean_files][:MOST_VIEWED_ROWS]
    share = budget // max(1, len(rows))
    for row in rows:
        count = int(np.clip(share // _TYPICAL_EXAMPLE, 1, MOST_EXAMPLES))
        packed = [_packed(row, example) for example in examples(results, row, count)]
        yield from packed[: max(1, share // max(map(len, packed)))]


def _packed(row: Row, example: Example) -> str:
    def encoded(points: np.ndarray) -> str:
        return base64.b64encode(
            (points.clip(-REACH, REACH) * (32767 / REACH)).round().astype("<i2").tobytes()
        ).decode()

    fields = {name: encoded(v) if isinstance(v, np.ndarray) else v for name, v in vars(example).items()}
    return htmlsafe_json_dumps({"row": row.id, **fields})
