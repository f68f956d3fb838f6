"""The modules that pickles of `Machine` and `RBM` from release 6f2031c name. Only `pickle` imports this."""

import importlib
import sys
import types

from cdrate.inputs.code.released import RELEASED_NAMES


def _stand_in(released: str, present: str) -> types.ModuleType:
    """It imports the present module on first use, as a `Machine` must load without scikit-learn."""

    def look_up(name: str) -> object:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(importlib.import_module(present), name)

    module = types.ModuleType(released)
    vars(module)["__getattr__"] = look_up
    return module


__path__: list[str] = []
sys.modules[f"{__name__}.training"] = types.ModuleType(f"{__name__}.training")
for _present, _released in RELEASED_NAMES.items():
    if _present.startswith("cdrate.boltzmann."):
        sys.modules[_released] = _stand_in(_released, _present)
