"""The one reader of documents, for imports, attachments, life events and fetched pages."""
