"""From a study's entry to a kernel: a name, a table with parameters, or the user's own function."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cdrate.families import FamilyModel
from cdrate.foundation.errors import InputError
from cdrate.inputs.code.usercode import is_reference, load_reference
from cdrate.inputs.settings import show
from cdrate.inputs.settings.section import parse_tagged
from cdrate.inputs.settings.values import choose
from cdrate.kernels import KERNELS
from cdrate.kernels.contract import MarkovKernel
from cdrate.kernels.matrix import MatrixKernel
from cdrate.kernels.transition import Kernel, OwnKernel


def parse_kernel(given: Any, model: FamilyModel, folder: Path) -> MarkovKernel:
    own = load_reference(given, folder) if is_reference(given) else given
    if isinstance(own, Kernel):
        return OwnKernel.read(own, given, folder)
    if is_reference(given) or callable(given):
        name = (
            given.rpartition(":")[2]
            if is_reference(given)
            else getattr(given, "__name__", "custom")
        )
        if not callable(own):
            raise InputError(f"{show(given)} is not a function; name one")
        return MatrixKernel.checked(name, own, model)
    if isinstance(given, Mapping):
        kernel = parse_tagged(given, "kind", KERNELS, 'kind = "gibbs-sweep"')
    else:
        kernel = choose(given, KERNELS).parse({})
    return kernel.for_model(model)
