"""Students' files in a folder or zip: whose they are, which are answers, and what they say."""
