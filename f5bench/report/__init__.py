"""Statistics and presentation. Imports no torch."""
