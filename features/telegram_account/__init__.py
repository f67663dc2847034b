"""A Telegram user account: signing in, and following and writing in the owner's chats."""
