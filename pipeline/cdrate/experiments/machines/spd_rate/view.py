"""The findings, tables and figures of a study of SPD's rate."""

from cdrate.experiments.machines.training.view import data_text, methods_text
from cdrate.reporting.rate_view import RateView


class SpdView(RateView):
    rate_caption = (
        "Theorem 1 of Nitanda & Suzuki: a 1/M term, and a floor from inner accuracy and gradient "
        "noise."
    )

    def methods(self) -> str:
        hidden = self.about.study["model"]["hidden"][0]
        return (
            f"We ran SPD (Nitanda & Suzuki, 2017) on an RBM with {hidden} hidden units and "
            f"{data_text(self.about)}, from {self.dataset['seed'].size} random starts, with exact "
            f"gradients plus Gaussian noise. The settings were {methods_text(self.about)}. We "
            "averaged |grad f|^2 over the first M iterates, which is its expectation at the random "
            "iterate, and regressed its log on log M."
        )
