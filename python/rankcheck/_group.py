"""The processes that check one case together: one alone, or a group of torch.distributed."""

import sys
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")


def is_process_group(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch.distributed"), "ProcessGroup", ()))


class Group:
    def __init__(self, group: Any) -> None:
        self._group = group
        self.is_distributed = group is not None
        self.rank, self.size = 0, 1
        if group is None:
            return
        if not is_process_group(group):
            raise TypeError(f"group must be a ProcessGroup that this process is in, not {type(group).__name__}")
        self._dist = sys.modules["torch.distributed"]
        self.rank, self.size = self._dist.get_rank(group), self._dist.get_world_size(group)

    def together(self, step: Callable[[], T], name_rank: bool = True) -> list[T]:
        """Every rank's result of `step`. If it raises on one rank, it raises on all, so that nobody is left waiting."""
        if self._group is None:
            return [step()]
        own: tuple[T | None, tuple[type[Exception], str] | None]
        cause = None
        try:
            own = step(), None
        except Exception as error:
            kind = next((each for each in (ValueError, TypeError) if isinstance(error, each)), RuntimeError)
            own, cause = (None, (kind, str(error) or type(error).__name__)), error
        gathered: list[Any] = [None] * self.size
        self._dist.all_gather_object(gathered, own, group=self._group)
        failures = [(rank, failure) for rank, (_, failure) in enumerate(gathered) if failure is not None]
        if not failures:
            return [result for result, _ in gathered]
        rank, (raised, message) = failures[0]
        everywhere = [failure for _, failure in failures] == [failures[0][1]] * self.size
        raise raised(message if everywhere or not name_rank else f"on rank {rank}: {message}") from cause
