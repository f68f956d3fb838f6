"""A user's own transition kernel, given as a function that builds its matrix."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from cdrate.families.contract import DiscreteModel, Model, StateTable
from cdrate.foundation.arrays import Floats
from cdrate.foundation.errors import InputError, describe, warn
from cdrate.foundation.streams import stream
from cdrate.inputs.usercode import behaviour_digest, code_digest

MAX_MATRIX_STATES = 4096
KernelFunction = Callable[[Floats, Floats, Floats], Any]


@dataclass(frozen=True, eq=False)
class MatrixKernel:
    """`function(theta, states, probabilities)` returns the transition matrix, dense or sparse."""

    name: str
    function: KernelFunction
    state_values: Floats
    code: str = ""

    @classmethod
    def checked(cls, name: str, function: KernelFunction, model: Model) -> "MatrixKernel":
        if not (isinstance(model, DiscreteModel) and model.enumerable) or len(model.table) > MAX_MATRIX_STATES:
            raise InputError(
                f"a kernel of your own needs a discrete model of at most {MAX_MATRIX_STATES:,} states; "
                "use a built-in kernel or a smaller model"
            )
        table = model.table
        kernel = cls(name, function, model.values(table.states))
        thetas = stream("probe parameters").normal(size=(3, model.dimension)) / model.statistic_bound
        matrices = [kernel.checked_matrix(table, theta) for theta in thetas]
        possible = np.isfinite(table.log_carrier)
        if connected_components(matrices[0][np.ix_(possible, possible)] > 0, connection="strong")[0] > 1:
            warn(f"kernel {name!r} cannot reach every state, so CD may not identify theta")
        return cls(name, function, kernel.state_values, behaviour_digest(*matrices) + code_digest(function))

    def identity(self) -> dict[str, str]:
        return {"code": self.code}

    def matrix(self, table: StateTable, theta: Floats) -> Floats:
        result = self.function(theta.copy(), self.state_values.copy(), table.probabilities(theta))
        return result.toarray() if sparse.issparse(result) else np.asarray(result, dtype=float)

    def factors(self, table: StateTable, theta: Floats) -> list[Floats]:
        return [self.matrix(table, theta)]

    def checked_matrix(self, table: StateTable, theta: Floats) -> Floats:
        where = f"at theta = {np.round(theta[:6], 3).tolist()}"
        try:
            with np.errstate(all="ignore"):
                matrix = self.matrix(table, theta)
        except Exception as error:
            raise InputError(f"the kernel raised {describe(error)} {where}") from None
        if matrix.shape != (len(table),) * 2:
            raise InputError(f"the kernel returns shape {matrix.shape}; return {(len(table),) * 2}")
        if not (matrix >= -1e-12).all() or not np.allclose(matrix.sum(axis=1), 1, rtol=0, atol=1e-9):
            raise InputError(f"the kernel's rows are not probabilities {where}; make each finite, summing to 1")
        law = table.probabilities(theta)
        if (change := np.abs(law @ matrix - law).sum()) > 1e-8:
            raise InputError(
                f"the kernel does not leave the model's law invariant {where} (it moves {change / 2:.2g} of "
                "the mass), so CD would estimate something else; check its acceptance rule"
            )
        return matrix
