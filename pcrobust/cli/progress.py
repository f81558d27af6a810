"""Progress with time left: a bar on a terminal, an occasional line in a log."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.markup import escape
from rich.progress import Progress, TimeElapsedColumn

SECONDS_BETWEEN_LINES = 20
SECONDS_TO_SETTLE = 60  # at first, starting up outweighs the work done


@contextmanager
def showing(activity: str, total: float) -> Iterator[Callable[..., None]]:
    """Gives the function to call with each amount of finished work and, if it has one, its name."""
    console = Console(stderr=True)
    bar = Progress(
        *Progress.get_default_columns(),
        "left,",
        TimeElapsedColumn(),
        "elapsed",
        console=console,
        transient=True,
        disable=not (console.is_terminal and total),
        redirect_stdout=Console().is_terminal,
        speed_estimate_period=math.inf,
    )
    task = bar.add_task(activity, total=total)
    bar.advance(task, 0)  # an estimate needs two samples
    next_line = time.monotonic() + SECONDS_BETWEEN_LINES / 4

    def advance(amount: float, name: str = "") -> None:
        nonlocal next_line
        doing = f"{activity} {name}".strip()
        bar.update(task, advance=amount, description=escape(doing))
        state = bar.tasks[0]
        if bar.disable and time.monotonic() >= next_line and state.time_remaining:
            next_line = time.monotonic() + SECONDS_BETWEEN_LINES
            settled = state.percentage >= 1 or (state.elapsed or 0) >= SECONDS_TO_SETTLE
            left = timedelta(seconds=state.time_remaining) if settled else "too early to tell the time"
            console.out(f"{doing}: {state.percentage:.0f}%, {left} left")

    with bar:
        yield advance
