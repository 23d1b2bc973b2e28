"""All that is particular to one database, in a package for each."""
