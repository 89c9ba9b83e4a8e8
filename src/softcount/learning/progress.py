"""A progress bar on standard error, which appears once work has taken a second."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Report = Callable[[str, int, int | None], None]  # the stage, how much of it is done, out of what


@contextmanager
def progress_bar(enabled: bool, stage: str) -> Iterator[Report | None]:
    if not enabled:
        yield None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    console = Console(stderr=True)
    parts = TextColumn("{task.description}"), BarColumn(), TimeElapsedColumn()
    visible = console.is_terminal or console.is_jupyter
    bar = Progress(
        *parts, console=console, transient=True, disable=not visible, redirect_stdout=False
    )
    task = bar.add_task(stage, total=None)

    def report(stage: str, done: int, total: int | None) -> None:
        bar.tasks[0].total = total  # None pulses, which `update` cannot go back to
        description = f"{stage} {done:,} of {total:,}" if total else f"{stage} {done:,}"
        bar.update(task, description=description, completed=min(done, (total or 1) - 0.01))

    timer = threading.Timer(1.0, bar.start)
    timer.start()
    try:
        yield report
    finally:
        timer.cancel()
        timer.join()
        if bar.live.is_started:
            bar.stop()
