"""The paper's further experiments. Each gives rows like those of the leaderboard."""
