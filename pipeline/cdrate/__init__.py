"""Measure how fast contrastive divergence and other stochastic estimators converge.

__init__.pyi lists the public names. They load on first use, so that the command line starts at once.
"""

import lazy_loader

__getattr__, _, _names = lazy_loader.attach_stub(__name__, __file__)
# Left out are `open`, which would hide the built-in from a star import, and `RBM`, which needs an extra.
__all__ = [name for name in _names if name not in ("open", "RBM", "__version__")]


def __dir__() -> list[str]:
    return [*__all__, "open", "__version__"]
