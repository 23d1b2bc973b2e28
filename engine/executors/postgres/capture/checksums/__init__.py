"""Notice rows that changed with no trigger firing."""
