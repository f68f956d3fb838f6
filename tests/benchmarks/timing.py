"""Side-by-side timing, and one line for each target."""

import time


def best_seconds(contestants, rounds=5):
    """Turns alternate, so that a noisy neighbour slows every contestant alike. The first turn compiles."""
    best = dict.fromkeys(contestants, float("inf"))
    for _ in range(rounds + 1):
        for name, function in contestants.items():
            started = time.perf_counter()
            function()
            best[name] = min(best[name], time.perf_counter() - started)
    return best


def report(what, value, *, at_least=None, at_most=None, goal=None):
    met = value >= at_least if at_least is not None else value <= at_most
    target = f">= {at_least:g}" if at_least is not None else f"<= {at_most:g}"
    wish = f", goal {goal:g} {'met' if value >= goal else 'missed'}" if goal else ""
    print(
        f"{'met   ' if met else 'MISSED'} {what}: {value:.4g} (target {target}{wish})", flush=True
    )
