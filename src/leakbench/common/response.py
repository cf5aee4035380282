"""How long a step shows on a scope."""

LEAD, TAPS = 2, 10
"""A response has up to `TAPS` cycles, of which `LEAD` come before its step's own."""
