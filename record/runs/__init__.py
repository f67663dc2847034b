"""What is kept of turns in flight: runs, the journal of their calls, and approvals."""
