"""`isolation="process"`: a pool of children, each of which runs one handler at a time."""
