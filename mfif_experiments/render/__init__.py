"""Synthetic scenes with ground truth, for training and for testing."""
