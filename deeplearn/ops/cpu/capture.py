from collections.abc import Callable

from deeplearn.ops.capture import captured


def Captured(step: Callable[[], None]) -> Callable[[int], None]:
    return captured(step, replay=False)
