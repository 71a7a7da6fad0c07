"""What users call: the scheduler, its jobs and its timers."""
