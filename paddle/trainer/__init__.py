"""What the trainer runs in Python: configs and data providers."""
