"""What the samplers share, samplers over plain arrays, and augmentation."""
