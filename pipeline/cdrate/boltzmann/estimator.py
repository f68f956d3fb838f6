"""An RBM for scikit-learn. Only this module imports it."""

from typing import Annotated, Any, Self, SupportsIndex, cast

import numpy as np
from scipy.special import expit

from cdrate.boltzmann.backends.devices import Device, backend_for
from cdrate.boltzmann.machines.network import Network, marginal_logits
from cdrate.boltzmann.methods import OPTIMIZERS, Method, Spd
from cdrate.boltzmann.run import Run, fresh_start
from cdrate.boltzmann.trained import Machine
from cdrate.foundation.arrays import Array, Floats, Rng
from cdrate.foundation.errors import InputError
from cdrate.foundation.streams import stream
from cdrate.inputs.settings import Flag, Positive, Section, one_of, whole
from cdrate.inputs.settings.values import NonNegative

try:
    from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
    from sklearn.utils import check_random_state
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError("cdrate.RBM needs scikit-learn; run pip install 'cdrate[sklearn]'") from error

ROUNDING = 1e-6  # a scaler may leave values this far outside [0, 1]
UNIT_RANGE = (0.0, 1.0)
BRIGHTEST = 255.0  # grey level
SPD_METRIC = {"metric": "hessian", "mu": 1e-4}  # Nitanda & Suzuki's


class _Settings(Section):
    n_components: Annotated[int, whole(1, 10**5)]
    learning_rate: Positive
    batch_size: Annotated[int, whole(1, 10**5)]
    n_iter: Annotated[int, whole(0, 10**6)]
    optimizer: Annotated[str, one_of(*OPTIMIZERS)]
    k: Annotated[int, whole(1, 10**5)]
    l2: NonNegative
    centred: Flag
    device: Device

    def method(self) -> Method:
        chosen = OPTIMIZERS[self.optimizer]
        own = SPD_METRIC if issubclass(chosen, Spd) else {}
        return chosen.parse({"eta": self.learning_rate, "centred": self.centred} | own)


class RBM(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """A restricted Boltzmann machine that takes the place of scikit-learn's BernoulliRBM.

    Values between 0 and 1 are chances: each epoch draws its bits afresh.

    Args:
        n_components: Hidden units.
        learning_rate: The optimiser's `eta`.
        batch_size: Data in a batch, and persistent chains.
        n_iter: Epochs.
        verbose: Print a line for each epoch.
        random_state: A seed or a RandomState, for repeatable fits.
        optimizer: "sgd", "adagrad", or "adaspd" or "spd" with the Hessian metric.
        k: Gibbs sweeps an update.
        l2: The penalty l2 |W|^2 / 2.
        centred: Optimise in centred coordinates.
        device: As in a training study.

    Attributes:
        components_: The weights, one row a hidden unit.
        intercept_visible_: The visible biases.
        intercept_hidden_: The hidden biases.
        h_samples_: The hidden units of the persistent chains, one row a chain.
        random_state_: A RandomState on the stream that training and `gibbs` draw from.
    """

    data_range_ = UNIT_RANGE  # the values that stand for the probabilities 0 and 1

    def __init__(
        self,
        n_components: int = 256,
        *,
        learning_rate: float = 0.1,
        batch_size: int = 10,
        n_iter: int = 10,
        verbose: int = 0,
        random_state: Any = None,
        optimizer: str = "sgd",
        k: int = 1,
        l2: float = 0.0,
        centred: bool = False,
        device: str = "cpu",
    ) -> None:
        self.n_components = n_components
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.n_iter = n_iter
        self.verbose = verbose
        self.random_state = random_state
        self.optimizer = optimizer
        self.k = k
        self.l2 = l2
        self.centred = centred
        self.device = device

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        """Pickle the training run as plain values, so that the pickle names no private class."""
        build, arguments, state = super().__reduce_ex__(max(int(protocol), 2))[:3]
        plain = {"_run": self._run.plain()} if hasattr(self, "_run") else {}
        return build, arguments, cast(dict[str, Any], state) | plain

    def __setstate__(self, state: dict[str, Any]) -> None:
        is_plain = isinstance(state.get("_run"), dict)  # release 6f2031c pickled the Run itself
        super().__setstate__(state | {"_run": Run.of_plain(state["_run"])} if is_plain else state)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Train from a new start, for `n_iter` epochs.

        Args:
            X: Bits or chances, one row a datum.
            y: Ignored.

        Returns:
            This estimator.
        """
        settings = self._settings()
        chances = self._chances(X, reset=True)
        self._begin(settings, chances)
        return self._train(settings, chances, settings.n_iter)

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Train for one more epoch, over these data alone.

        Args:
            X: As in `fit`.
            y: Ignored.

        Returns:
            This estimator.
        """
        settings = self._settings()
        first = not hasattr(self, "components_")
        chances = self._chances(X, reset=first)
        if first:
            self._begin(settings, chances)
        return self._train(settings, chances, 1)

    def transform(self, X: Any) -> Floats:
        """Compute each hidden unit's chance of being on.

        Args:
            X: As in `fit`.

        Returns:
            One row a datum, one column a unit.
        """
        check_is_fitted(self)
        return self._hidden(self._chances(X, reset=False))

    def gibbs(self, v: Any) -> Array:
        """Take one block Gibbs sweep.

        Args:
            v: The visible units, one row a chain; or those of one chain, as a vector.

        Returns:
            Their next values.
        """
        check_is_fitted(self)
        if np.ndim(v) == 1:
            return self.gibbs(v.to_frame().T if hasattr(v, "to_frame") else np.asarray(v)[None])[0]
        hidden = _drawn(self._hidden(self._chances(v, reset=False)), self._rng)
        visible = expit(hidden @ self.components_ + self.intercept_visible_)
        return _drawn(visible, self._rng).astype(bool)

    def score_samples(self, X: Any) -> Floats:
        """Compute the pseudo-likelihood, which needs no log Z.

        BernoulliRBM estimates it from one random unit; this sums over all. For the likelihood
        itself, use `machine_.log_likelihood`.

        Args:
            X: As in `fit`. Chances are cut at a half.

        Returns:
            For each row, the sum over units of log p(unit | the other visible units).
        """
        check_is_fitted(self)
        bits = (self._chances(X, reset=False) > 0.5).astype(float)
        inputs = bits @ self.components_.T + self.intercept_hidden_
        present = np.logaddexp(0, inputs).sum(axis=1)
        total = np.zeros(len(bits))
        for unit, weights in enumerate(self.components_.T):
            change = 1 - 2 * bits[:, unit]
            flipped = np.logaddexp(0, inputs + np.outer(change, weights)).sum(axis=1)
            total -= np.logaddexp(0, change * self.intercept_visible_[unit] + flipped - present)
        return total

    @property
    def machine_(self) -> Machine:
        """The fitted `Machine`, which samples, saves, and gives true log-likelihoods."""
        check_is_fitted(self)
        biases = [self.intercept_visible_, self.intercept_hidden_]
        return Machine.from_weights(self.components_.T, biases)

    @property
    def h_samples_(self) -> Floats:
        """The hidden units of the persistent chains."""
        check_is_fitted(self)
        return self._run.chains[1].astype(float)

    @property
    def random_state_(self) -> np.random.RandomState:
        """A RandomState on the stream that training and `gibbs` draw from."""
        check_is_fitted(self)
        return np.random.RandomState(self._rng.bit_generator)

    def _settings(self) -> _Settings:
        return _Settings.parse({name: getattr(self, name) for name in _Settings.model_fields})

    def _chances(self, X: Any, reset: bool) -> Array:
        X = validate_data(self, X, accept_sparse="csr", dtype=(np.float64, np.float32), reset=reset)
        values = X.toarray() if hasattr(X, "toarray") else X
        if reset:
            self._learn_range(values)
        low, high = self.data_range_
        chances = (values - low) / (high - low)
        # New data may pass the range of the old, but data on another scale would all be clipped.
        slack = ROUNDING if self.data_range_ == UNIT_RANGE else 1
        if chances.min() < -slack or chances.max() > 1 + slack:
            raise InputError(
                f"the values run from {values.min():g} to {values.max():g}, and the machine was fitted to "
                f"values from {low:g} to {high:g}; scale them as those were"
            )
        return chances.clip(0, 1)

    def _learn_range(self, values: Array) -> None:
        """Values on another scale, such as grey levels or spins, become probabilities by their range."""
        self.__dict__.pop("data_range_", None)
        is_outside = ((values < -ROUNDING) | (values > 1 + ROUNDING)).any(axis=0)
        if not is_outside.any():
            return
        is_bits = np.isin(values, (0, 1)).all(axis=0) & values.any(axis=0)
        if is_bits.sum() > is_outside.sum():
            raise InputError(
                f"most columns hold bits, but column {is_outside.argmax()} (from 0) has values outside "
                "[0, 1]; drop it if it is a label, or scale it"
            )
        low, high = min(float(values.min()), 0.0), max(float(values.max()), 0.0)
        is_grey = low == 0 and BRIGHTEST / 2 < high <= BRIGHTEST
        self.data_range_ = (low, BRIGHTEST if is_grey else high)

    def _hidden(self, chances: Array) -> Floats:
        hidden = expit(chances @ self.components_.T + self.intercept_hidden_)
        return hidden.astype(chances.dtype, copy=False)

    def _begin(self, settings: _Settings, chances: Array) -> None:
        self._rng = stream("estimator", int(check_random_state(self.random_state).randint(2**31)))
        sizes = (chances.shape[1], settings.n_components)
        start = fresh_start(sizes, marginal_logits(chances), settings.batch_size, self._rng)
        self._run = Run(sizes, settings.method(), *start, settings.k, settings.l2, mean_field=0)
        self._publish()

    def _train(self, settings: _Settings, chances: Array, epochs: int) -> Self:
        run = self._run
        method = settings.method()
        shape = (type(method), settings.n_components, settings.batch_size)
        if shape != (type(run.method), run.sizes[1], len(run.chains[0])):
            raise InputError("optimizer, n_components or batch_size has changed; call fit")
        run.method = method
        run.k = settings.k
        run.l2 = settings.l2
        # From the attributes, which a user may have set, and into a vector that they do not share.
        parts = [self.components_.T.ravel(), self.intercept_visible_, self.intercept_hidden_]
        run.state.parameters = np.concatenate(parts, dtype=np.float32)
        backend = backend_for(settings.device)
        binary = bool(((chances == 0) | (chances == 1)).all())
        for _ in range(epochs):
            bits = chances if binary else _drawn(chances, self._rng)
            with np.errstate(all="ignore"):
                seconds = run.epoch(bits, backend, self._rng)
            if not run.finite:
                raise InputError(
                    f"training diverged in epoch {run.state.epoch}; lower learning_rate"
                )
            if self.verbose:
                print(f"[RBM] Epoch {run.state.epoch}, {seconds:.2f} s")
        self._publish()
        return self

    def _publish(self) -> None:
        network = Network(self._run.sizes, self._run.parameters)
        self.components_ = network.weights[0].T
        self.intercept_visible_, self.intercept_hidden_ = network.biases
        self._n_features_out = len(self.components_)


RBM.__module__ = "cdrate"  # pickles then hold the public name, which never moves


def _drawn(chances: Array, rng: Rng) -> Array:
    return (rng.random(chances.shape) < chances).astype(np.uint8)
