"""A searchable library of who appears when."""
