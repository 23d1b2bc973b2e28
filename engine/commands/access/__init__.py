"""Users, roles, grants, tokens and the audit log."""
