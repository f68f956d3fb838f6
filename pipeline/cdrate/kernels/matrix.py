"""A user's own transition kernel, given as a function that builds its matrix."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from cdrate.families import FamilyModel, StateTable
from cdrate.foundation.arrays import Floats, Rng, States
from cdrate.foundation.errors import InputError, describe, warn
from cdrate.foundation.streams import stream
from cdrate.inputs.code.callbacks import frozen
from cdrate.inputs.code.usercode import behaviour_digest, code_digest
from cdrate.inputs.settings import Tables
from cdrate.kernels.contract import MarkovKernel

MAX_MATRIX_STATES = 4096
PROBES = 3
AS_A_TRANSITION = "if it moves states, pass it as cdrate.Kernel(transition)"
KernelFunction = Callable[[Floats, Floats, Floats], Any]


class MatrixKernel(MarkovKernel):
    """`function(theta, states, probabilities)` returns the transition matrix, dense or sparse."""

    kind = "custom"
    name: str
    function: KernelFunction
    state_values: Floats
    code: str = ""

    @classmethod
    def checked(cls, name: str, function: KernelFunction, model: FamilyModel) -> "MatrixKernel":
        if model.latent:
            raise InputError(
                f"with hidden units a kernel cannot be given by its matrix; {AS_A_TRANSITION}"
            )
        if (
            model.finite is None
            or not model.tables.enumerable
            or len(model.tables.states) > MAX_MATRIX_STATES
        ):
            raise InputError(
                f"a kernel given by its matrix needs a discrete model of at most {MAX_MATRIX_STATES:,} "
                f"states; {AS_A_TRANSITION}"
            )
        function = frozen(function)
        table = model.tables.states
        kernel = cls(name=name, function=function, state_values=model.finite.values(table.states))
        probes = stream("probe parameters").normal(size=(PROBES, model.dimension))
        matrices = [kernel.checked_matrix(table, theta) for theta in probes / model.statistic_bound]
        # Those probes, which the hash covers, leave a small statistic no part to play.
        kernel.checked_matrix(table, probes[0] / np.ptp(table.possible_phi, axis=0))
        possible = np.isfinite(table.log_carrier)
        links = matrices[0][np.ix_(possible, possible)] > 0
        if connected_components(links, connection="strong")[0] > 1:
            warn(f"kernel {name!r} cannot reach every state, so CD may not identify theta")
        return kernel.model_copy(
            update={"code": behaviour_digest(*matrices) + code_digest(function)}
        )

    def identity(self) -> Tables:
        return {"code": self.code}

    @property
    def label(self) -> str:
        return self.name

    def transition(self, model: FamilyModel, theta: Floats, states: States, rng: Rng) -> None:
        table = model.tables.states
        cumulative = np.cumsum(np.maximum(self.matrix(table, theta), 0), axis=1)
        starts = table.index(states)
        for start in np.unique(starts):
            here = starts == start
            draws = rng.random(here.sum()) * cumulative[start, -1]
            states[here] = table.states[np.searchsorted(cumulative[start], draws, "right")]

    def matrix(self, table: StateTable, theta: Floats) -> Floats:
        standard, units = table.standard
        law = standard.probabilities(theta * units)
        result = self.function(theta.copy(), self.state_values.copy(), law)
        return result.toarray() if sparse.issparse(result) else np.asarray(result, dtype=float)

    def factors(self, table: StateTable, theta: Floats) -> list[Floats]:
        return [self.matrix(table, theta)]

    def checked_matrix(self, table: StateTable, theta: Floats) -> Floats:
        """Return the matrix at theta, after checking that it is stochastic and leaves the law invariant."""
        where = f"at theta = {np.round(theta[:6], 3).tolist()}"
        try:
            with np.errstate(all="ignore"):
                matrix = self.matrix(table, theta)
        except Exception as error:
            raise InputError(
                f"the kernel raised {describe(error)} {where}; {AS_A_TRANSITION}"
            ) from None
        if matrix.shape != (len(table),) * 2:
            raise InputError(
                f"the kernel returns shape {matrix.shape}; return {(len(table),) * 2}, or, {AS_A_TRANSITION}"
            )
        sums_to_one = np.allclose(matrix.sum(axis=1), 1, rtol=0, atol=1e-9)
        if not (matrix >= -1e-12).all() or not sums_to_one:
            raise InputError(
                f"the kernel's rows are not probabilities {where}; make each finite, summing to 1"
            )
        standard, units = table.standard
        law = standard.probabilities(theta * units)
        change = np.abs(law @ matrix - law).sum()
        if change > 1e-8:
            raise InputError(
                f"the kernel does not leave the model's law invariant {where} (it moves {change / 2:.2g} of "
                "the mass), so CD would estimate something else; check its acceptance rule"
            )
        return matrix
