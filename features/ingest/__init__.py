"""Life events: notes, calendars, recordings and screenshots, as passages with an origin."""
