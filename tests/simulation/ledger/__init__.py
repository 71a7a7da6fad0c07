"""A ledger of the ticks that should exist, and the simulation that is held against it.

The ledger is written from the manual and imports nothing of tickonce: forms, timeline, accounts, edits, backfills,
runs, skips, audits and book. The rest drives the product: releases, store, world, steps and scenarios.
"""
