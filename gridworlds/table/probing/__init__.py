"""Run copies of a user's env without side effects."""
