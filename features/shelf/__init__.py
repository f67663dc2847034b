"""The shelf: git repositories of Markdown episodes, mirrored in the record for recall."""
