"""Reading files and arrays as upright RGB frames with true times."""
