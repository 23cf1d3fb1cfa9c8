"""Results that other tools scored: their files, and their place on a leaderboard."""
