"""The sections of the Workspace tab."""
