"""Reads e-mail: MIME, mbox and Outlook files, and what a server hands over."""
