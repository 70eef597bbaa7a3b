"""The two papers' experiments: protocols, tables and figures."""
