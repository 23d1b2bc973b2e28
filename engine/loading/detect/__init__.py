"""Find a sheet's header, columns and totals."""
