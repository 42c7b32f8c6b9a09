"""The course's database: its schema, and every SQL statement."""
