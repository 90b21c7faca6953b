"""The DFV poster (CVPR 2022): its published results, and our tables, figures and verdicts."""
