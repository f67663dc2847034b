"""The companion on the owner's desktop, and the server's end of its connection."""
