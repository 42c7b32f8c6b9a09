"""HTML that stands alone, which both the web app and the exported files show to students."""
