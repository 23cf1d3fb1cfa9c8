"""Models that predict opinion scores."""
