"""What the models are compared with. Nothing here is meta-trained."""
