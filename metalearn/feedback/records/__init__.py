"""What passes between the importers, the store, the model and the exporters."""
