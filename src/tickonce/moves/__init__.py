"""Moving jobs, whole: to a file, from one, or to another name."""
