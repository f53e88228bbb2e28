"""What flows through a chain, and the stages that make and change it."""
