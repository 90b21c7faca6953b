"""Name, store and compute results, and derive verdicts from them."""
