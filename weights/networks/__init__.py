"""PyTorch modules that load published checkpoints."""
