"""Pieces that compiled code needs and Numba lacks, written for LLVM's vectoriser or in its own instructions."""
