"""What can be known without simulating a run: estimators, limits, covariances and the theorem's constants."""
