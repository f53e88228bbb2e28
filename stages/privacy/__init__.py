"""Hide faces."""
