"""Fault injection on the emulator."""
