"""Sets aside the unusable parts of official data, which a user cannot mend."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from lm_eval_ext.errors import InputError, Unavailable


@dataclass(frozen=True)
class Skips:
    """Collects the errors in official data, for `BenchmarkTask.skipped`. An error in a user's own data is raised."""

    official: bool
    reasons: list[str] = field(default_factory=list)

    @contextmanager
    def record(self) -> Iterator[None]:
        """Guards a block that reads one record, or one of a task's several files."""
        try:
            yield
        except InputError as error:
            if not self.official:
                raise
            self.reasons.append(str(error))

    @contextmanager
    def task(self) -> Iterator[None]:
        """Guards a block without which the task cannot run. With official data, a group then goes on without it."""
        try:
            yield
        except InputError as error:
            if not self.official:
                raise
            first = f" The first of {len(self.reasons)} skipped: {self.reasons[0]}" if self.reasons else ""
            raise Unavailable(f"{error}{first}") from error
