"""From a release on: what students are shown, what changes since, and what they say back."""
