"""The same objective in centred coordinates (Montavon & Müller, 2012).

With an offset m_l for each layer, -E = sum_l (x_l - m_l) . c_l + (x_l - m_l) W_l (x_(l+1) - m_(l+1)).
That is the same family of machines, with other biases c, so g and h stay convex. A step in W no
longer shifts each unit's mean input, so the weights need not do the biases' work.
"""

from cdrate.boltzmann.machines.network import Layers
from cdrate.boltzmann.machines.objective import Objective
from cdrate.foundation.arrays import Array, Ints, Rng

OFFSET_ROWS = 512  # data that the hidden layers' offsets are averaged over


class Centred:
    """Optimisers work on z = `of(x)`, and return to the machine's own coordinates with `back`."""

    def __init__(self, objective: Objective, offsets: Layers) -> None:
        self.objective = objective
        self.offsets = offsets

    @classmethod
    def at(cls, objective: Objective, x: Array, rng: Rng) -> "Centred":
        """Centre each unit at its mean given the data, over a sample of them."""
        rows = objective.shuffled(rng)[:OFFSET_ROWS]
        means = objective.network(x).mean_field(objective.data[rows], objective.mean_field)
        return cls(objective, [layer.mean(axis=0) for layer in means])

    def _with_offsets_in_biases(self, vector: Array, sign: int) -> Array:
        network = self.objective.network(vector + 0)
        for at, weights in enumerate(network.weights):
            network.biases[at] += sign * (weights @ self.offsets[at + 1])
            network.biases[at + 1] += sign * (self.offsets[at] @ weights)
        return network.vector

    def of(self, x: Array) -> Array:
        return self._with_offsets_in_biases(x, +1)

    def back(self, z: Array) -> Array:
        return self._with_offsets_in_biases(z, -1)

    def _pulled(self, gradient: Array, sign: int = -1) -> Array:
        """Convert a gradient with respect to x, in place, to one with respect to z."""
        stack = self.objective.backend.xp.stack
        parts = self.objective.network(gradient)
        for at, weights in enumerate(parts.weights):
            below = stack([parts.biases[at], self.offsets[at]])
            above = stack([self.offsets[at + 1], parts.biases[at + 1]])
            weights += (sign * below).T @ above
        return gradient

    def grad_g(self, z: Array) -> Array:
        return self._pulled(self.objective.grad_g(self.back(z)))

    def grad_h(self, z: Array) -> Array:
        return self._pulled(self.objective.grad_h(self.back(z)))

    def batch_gradient(self, z: Array, rows: Ints, persistent: bool) -> Array:
        return self._pulled(self.objective.batch_gradient(self.back(z), rows, persistent))

    def hessian_diagonal(self, z: Array, grad_h: Array, exact: bool) -> Array:
        """Return the diagonal of h's Hessian, for the statistics (a - m)(b - n) of joined bits a and b."""
        moments = self._pulled(grad_h + 0, sign=+1)
        # For a bit, (a - m)^2 = (1 - 2 m) a + m^2.
        scales = [1 - 2 * offset for offset in self.offsets]
        squares = self._affine(moments, scales, [offset**2 for offset in self.offsets])
        if exact:
            return squares - sum(self.objective.mean_squares(self.back(z), self.offsets))
        ones = [0 * offset + 1 for offset in self.offsets]
        return squares - self._affine(moments, ones, [-offset for offset in self.offsets]) ** 2

    def _affine(self, moments: Array, scales: Layers, shifts: Layers) -> Array:
        """Convert the mean statistics of the units x to those of scale x + shift."""
        outer = self.objective.backend.xp.outer
        result = self.objective.network(moments + 0)
        for bias, scale in zip(result.biases, scales, strict=True):
            bias *= scale
        for at, weights in enumerate(result.weights):
            weights *= outer(scales[at], scales[at + 1])
            weights += outer(result.biases[at] + shifts[at], shifts[at + 1])
            weights += outer(shifts[at], result.biases[at + 1])
        for bias, shift in zip(result.biases, shifts, strict=True):
            bias += shift
        return result.vector
