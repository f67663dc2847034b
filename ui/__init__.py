"""The dashboard, and the HTTP and MCP servers."""
