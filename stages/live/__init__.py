"""Live cameras, and the visits that they see."""
