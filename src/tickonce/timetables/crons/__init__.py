"""Cron expressions, in Unix's dialect and in others."""
