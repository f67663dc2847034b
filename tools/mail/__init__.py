"""A plain client of IMAP and SMTP, for any feature or channel. It blocks."""
