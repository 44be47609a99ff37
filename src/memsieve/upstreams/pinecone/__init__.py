"""Pinecone: the control plane, and the REST data plane of each index below `/idx/NAME`."""
