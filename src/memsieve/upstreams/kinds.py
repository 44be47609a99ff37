"""The stores that can stand behind the HTTP proxy, by their `kind` in the config."""

from memsieve.upstreams.mem0.tables import MEM0
from memsieve.upstreams.pinecone.tables import PINECONE
from memsieve.upstreams.zep.tables import ZEP

KINDS = {"mem0": MEM0, "pinecone": PINECONE, "zep": ZEP}
