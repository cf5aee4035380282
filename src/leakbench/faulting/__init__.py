"""`leakbench fault`: experiments, and their reports."""
