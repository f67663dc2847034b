"""What other programs call: Chat Completions, MCP, the webhook and life events."""
