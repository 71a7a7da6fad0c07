"""What code has declared, and the options that it gave. Nothing here does I/O."""
