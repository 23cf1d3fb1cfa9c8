"""Stored results, and the leaderboards and comparisons that follow from them. Runs no model and renders nothing."""
