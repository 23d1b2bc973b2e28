"""Continue a failed run without repeating or losing rows."""
