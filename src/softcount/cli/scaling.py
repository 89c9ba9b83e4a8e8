"""The options for tables larger than memory, clusters and long fits."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from softcount.cli.options import option
from softcount.errors import SoftcountError

if TYPE_CHECKING:
    from softcount.analysis.protocols import Learner
    from softcount.tables.reading import File

Memory = Annotated[
    str | None, option("SIZE", "The budget, as 2GB. Larger tables are taken in parts.")
]
Scheduler = Annotated[
    str | None, option("ADDRESS", "Run on this Dask cluster, whose workers can read DATA.")
]


def set_memory(model: "Learner", memory: str | None) -> None:
    """Give a model the budget of --memory, if there is one."""
    if memory is not None:
        _require_streaming(model, "--memory")
        model.set_params(memory=memory)


def _require_streaming(model: "Learner", flag: str) -> None:
    if "memory" not in model.get_params(deep=False):
        raise SoftcountError(f"A density model holds all its rows, so it takes no {flag}.")


@dataclass(frozen=True, kw_only=True)
class Scaling:
    memory: Memory = None
    scheduler: Scheduler = None
    checkpoint: Annotated[
        Path | None, option("FILE", "Save EM's progress here, and resume from it.")
    ] = None

    def prepare(self, model: "Learner", source: "File", is_one_fit: bool = True) -> None:
        """Check these options, and set them on the model and on its file."""
        set_memory(model, self.memory)
        for flag, given in ("--scheduler", self.scheduler), ("--checkpoint", self.checkpoint):
            if given is not None:
                _require_streaming(model, flag)
                if not is_one_fit:
                    raise SoftcountError(
                        f"{flag} is for one fit, so it takes no list of candidates."
                    )
        source.scheduler = self.scheduler
        if self.scheduler and source.path != "-":  # workers start in folders of their own
            source.path = str(Path(source.path).expanduser().absolute())
        if self.checkpoint:
            model.set_params(checkpoint=self.checkpoint)
