"""Learners that know an env only through sampled transitions."""
