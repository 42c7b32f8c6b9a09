"""Files: the readers of tables, archives and hub weights, the cache, and atomic writes."""
