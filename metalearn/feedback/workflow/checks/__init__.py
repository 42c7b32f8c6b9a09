"""The two ways to measure the model on a random sample: an audit, and a trial."""
