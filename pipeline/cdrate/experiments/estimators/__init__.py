"""Rival estimators on the same datasets."""
