"""Programs that measure speed, scale and agreement with other libraries."""
