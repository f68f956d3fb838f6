"""From a study's entry to a kernel: a name, a table with parameters, or the user's own function."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cdrate.families import FamilyModel
from cdrate.inputs.code.usercode import is_reference, load_function
from cdrate.inputs.settings.section import parse_tagged
from cdrate.inputs.settings.values import choose
from cdrate.kernels import KERNELS
from cdrate.kernels.contract import MarkovKernel
from cdrate.kernels.matrix import MatrixKernel


def parse_kernel(given: Any, model: FamilyModel, folder: Path) -> MarkovKernel:
    if is_reference(given):
        return MatrixKernel.checked(given.rpartition(":")[2], load_function(given, folder), model)
    if callable(given):
        return MatrixKernel.checked(getattr(given, "__name__", "custom"), given, model)
    if isinstance(given, Mapping):
        kernel = parse_tagged(given, "kind", KERNELS, 'kind = "gibbs-sweep"')
    else:
        kernel = choose(given, KERNELS).parse({})
    kernel.check(model)
    return kernel
