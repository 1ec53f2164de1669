"""Networks that are trained one after another, each on the codes of the one below."""

from collections.abc import Callable
from typing import Any, TypeVar

from deeplearn.toolbox.model import Model
from deeplearn.toolbox.struct import Struct
from deeplearn.training import chosen_seed
from deeplearn.training.interrupt import Stages

T = TypeVar("T", bound="Stack")


class Stack(Model):
    """A stack of networks for greedy layer-wise pre-training. Its one field lists them, each with its own settings."""

    def __init__(self, **values: Any) -> None:
        Struct.__init__(self, **values)

    def parts(self) -> list[Any]:
        return getattr(self, next(iter(self.PARTS)))

    @property
    def trained(self) -> bool:
        return all(part.trained for part in self.parts())

    def check(self) -> None:
        ((name, kind),) = self.PARTS.items()
        if not self.parts() or not all(isinstance(part, kind) for part in self.parts()):
            raise TypeError(f"{name} must be a list of networks of the kind {kind.NAME}.")
        for part in self.parts():
            part.check()

    def description(self) -> dict[str, Any]:
        return Struct.description(self) | {"kind": self.KIND}

    def trained_in_turn(self: T, train: Callable[[list[Any], Any, int], Any], seed: int | None) -> T:
        """A copy in which each part, from the bottom up, is replaced by train(the parts below, the part, a seed)."""
        stack, seed = self.copy(), chosen_seed(seed)

        def assemble(parts: list[Any]) -> T:
            stack.parts()[:] = parts
            return stack

        stages = Stages(stack.parts(), assemble)
        for u, part in enumerate(stages.parts):
            stages.train(u, train, stages.parts[:u], part, seed + u)
        return stages.model()
