"""What came in from Telegram and what is to go out, stored so that each happens once."""
