"""Intervals, paired tests, ranks and the gate's rule. Arrays go in and numbers come out."""
