"""Reminders, scheduled jobs and proactive messages, as the record holds them."""
