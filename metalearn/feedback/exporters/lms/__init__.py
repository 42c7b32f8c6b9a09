"""The files that an LMS loads. Each LMS has a file here, and the rest is shared between them."""
