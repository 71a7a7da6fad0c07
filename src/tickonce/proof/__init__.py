"""What the history proves: which keys ran for a period, and how a job has done over time."""
