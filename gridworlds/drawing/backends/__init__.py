"""Backends render a finished scene or text table, and make no layout decisions."""
