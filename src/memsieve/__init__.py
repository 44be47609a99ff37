"""A memory firewall for AI agents."""
