"""Reading and editing what the workers of one namespace share."""
