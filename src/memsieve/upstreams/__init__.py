"""One generic HTTP proxy, and a table of routes for each store that it stands before."""
