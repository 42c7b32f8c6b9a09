"""What only a served course needs: the model's thread, the queues, and what the pages report."""
