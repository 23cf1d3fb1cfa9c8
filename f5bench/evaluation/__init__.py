"""The evaluation: plan the runs, synthesise their clips, score them, and keep the results."""
