"""Every operation, declared once. The HTTP API and the command line are made from these."""
