"""Labelled recordings: simulated, public or the user's own, and how they are split."""
