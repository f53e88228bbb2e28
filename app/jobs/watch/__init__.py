"""Watch cameras, and tell others what they see."""
