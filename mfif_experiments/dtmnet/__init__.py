"""The DTMNet paper (ICCV 2021): its published results, and our tables, figures and verdicts."""
