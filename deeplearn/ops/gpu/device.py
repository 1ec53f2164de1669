"""Finding the GPU, and deciding whether to use it. This file imports without CuPy."""


def works() -> bool:
    return False


def pays(work: float) -> bool:
    return False
