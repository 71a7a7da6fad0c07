"""Chains of steps, held against a count of what each success is owed.

The model is written from the manual and imports nothing of tickonce. The world drives the product, and tells the model
what handlers saw and what the history says. The actions are what a scenario can do.
"""
