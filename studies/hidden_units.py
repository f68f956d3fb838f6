"""AdaSPD (Nitanda & Suzuki, 2017) as an estimator of a small RBM. It needs cdrate[sklearn]."""

import numpy as np

import cdrate

MOST_DATA = 10_000


def adaspd(sample, rng):
    """Its batches grow with n, so that the noise of training falls as fast as that of the sample."""
    if sample.n > MOST_DATA:
        raise cdrate.Skip("it reads the data one by one, so it cannot afford this n")
    rbm = cdrate.RBM(
        2, optimizer="adaspd", learning_rate=0.03, batch_size=sample.n // 10, n_iter=300,
        random_state=int(rng.integers(2**31)),
    ).fit(sample.expanded())  # fmt: skip
    return np.concatenate(
        [rbm.intercept_visible_, rbm.intercept_hidden_, rbm.components_.T.ravel()]
    )
