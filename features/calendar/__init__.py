"""The owner's calendars and address books, over CalDAV, CardDAV and subscribed addresses."""
