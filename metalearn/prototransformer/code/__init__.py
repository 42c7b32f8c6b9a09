"""Programs as syntax: parsing, the names that they define, mutation and renaming."""
