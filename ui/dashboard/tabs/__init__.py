"""One module a tab, each with `TITLE`, `ORDER` and `build(page)`."""
