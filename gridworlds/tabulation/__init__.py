"""Stepping someone's env to find its table, and leaving the env as it was."""
