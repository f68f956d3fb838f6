"""How a slow check reports."""


def verdict(what, value, low, high):
    outcome = "pass" if low <= value <= high else "FAIL"
    print(f"\n{outcome}  {what}: {value:.4g} (from {low:.4g} to {high:.4g})")
    assert low <= value <= high
