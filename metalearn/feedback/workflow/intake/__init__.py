"""The steps of an import: which student, which option, which submission, and the report."""
