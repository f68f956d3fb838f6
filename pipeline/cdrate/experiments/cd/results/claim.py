"""What Theorem 2.1 of Jiang, Wu & Wong claims, and what a fit of a CD study says beside it."""

import numpy as np

from cdrate.experiments.cd.reasons import REASONS
from cdrate.experiments.cd.results.convergence import convergence
from cdrate.rates.claim import Claim, Convergence, Prediction
from cdrate.rates.groups import Group
from cdrate.store.layout import DONE

THEOREM_BOUND = -1 / 3
ROOT_N = -1 / 2
EXACT_ERRORS = ("delta_limit", "delta_mle", "delta_mple")


class CdClaim(Claim):
    def convergence(self, group: Group, of: str) -> Convergence:
        if of == "delta":
            return convergence(group)
        exact = of in EXACT_ERRORS and group.has(DONE.name)
        return Convergence.unchecked(group, "exact" if exact else "none")

    def prediction(self, group: Group, of: str, statistic: str) -> Prediction | None:
        scaled = group.theory.get("sandwich", {}).get("sqrt_n_delta", {})
        if of not in self.variables or scaled.get(statistic) is None:
            return None
        return Prediction(scaled[statistic], ROOT_N, "the sandwich covariance")

    def notes(self, group: Group, of: str, convergence: Convergence) -> list[str]:
        notes = []
        if convergence.check == "limit":
            has_runs = ~np.isnan(group.values(of)).all(axis=1)
            if (np.isnan(convergence.ratios) & has_runs).any():
                notes.append(
                    "at some n most datasets have no finite limit, so delta there only reflects the horizon"
                )
        if convergence.check == "movement":
            notes.append(
                "with no exact limit, convergence was judged from how far runs still move: a weaker check"
            )
        if of == "delta" and group.setting("method") == "online":
            notes.append(
                "a single pass has no limit to converge to, so this is its error as it stands"
            )
        status = f"{of.removeprefix('delta_')}_status"
        if group.has(status):
            counts = group.flag_counts(status)
            notes += [
                f"{REASONS.get(key, key)} ({count:,} runs)"
                for key, count in counts.items()
                if key != "found"
            ]
        return notes

    def guides(self, bound: float) -> dict[str, float]:
        if bound != THEOREM_BOUND:
            return super().guides(bound)
        return {"$n^{-1/3}$, the theorem's bound": THEOREM_BOUND, "$n^{-1/2}$": ROOT_N}


CD_CLAIM = CdClaim(
    variables=("delta", "delta_limit"),
    along="n",
    statistic="median",
    bound=THEOREM_BOUND,
    captions={
        "n": "sample size n",
        "delta": "delta: the error at the run's horizon",
        "delta_limit": "delta_limit: the error after infinitely many steps",
    },
)
