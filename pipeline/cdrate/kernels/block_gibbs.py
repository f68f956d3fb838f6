"""Block Gibbs sampling of a machine with hidden units, as a kernel on its visible states."""

import numpy as np
from scipy.special import softmax

from cdrate.families import FamilyModel, StateTable
from cdrate.families.abilities import Walker
from cdrate.families.rbm import VisibleTable
from cdrate.families.state_tables import all_states
from cdrate.foundation.arrays import Floats, Rng, States
from cdrate.foundation.errors import InputError
from cdrate.kernels.contract import MarkovKernel

MOST_JOINT_STATES = 2**20  # for which its two factors are held


class BlockGibbs(MarkovKernel):
    """The hidden units given the visible ones, and then the visible given those."""

    kind = "gibbs-block"

    def for_model(self, model: FamilyModel) -> MarkovKernel:
        if model.latent is None:
            raise InputError('gibbs-block needs hidden units; use "gibbs-random" or "gibbs-sweep"')
        is_small = (
            model.tables.enumerable
            and 2 ** (model.latent.visible + model.latent.hidden) <= MOST_JOINT_STATES
        )
        return TabledBlockGibbs() if is_small else self

    def transition(self, model: FamilyModel, theta: Floats, states: States, rng: Rng) -> None:
        self.walker(model, rng).walk(theta, states, 1)

    def walker(self, model: FamilyModel, rng: Rng, keeps_packed: bool = False) -> Walker:
        assert model.latent is not None
        return model.latent.block_walker(rng)

    def site_updates(self, model: FamilyModel) -> float:
        assert model.latent is not None
        return model.latent.visible + model.latent.hidden


class TabledBlockGibbs(BlockGibbs):
    """The same kernel, on a machine whose joint states can be listed."""

    kind = BlockGibbs.kind

    def factors(self, table: StateTable, theta: Floats) -> list[Floats]:
        """Return P(h | v) and P(v | h)."""
        assert isinstance(table, VisibleTable)
        visible, hidden, weights = table.model.layers(theta)
        states, hidden_states = table.states, all_states(np.full(len(hidden), 2))
        energy = (states @ visible)[:, None] + (states @ weights + hidden) @ hidden_states.T
        return [softmax(energy, axis=1), softmax(energy, axis=0).T]
