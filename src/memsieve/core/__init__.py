"""The decisions, with no I/O, clock or async.

candidate   A memory that a store or a caller offers to an agent.
facts       What is known of one candidate: the input of the rules.
verdict     What the agent may do with it.
upstream    A store behind memsieve.
record      What memsieve itself remembers of a memory. The only source of trust.
trace       One retrieval, and the id of its ledger entry.
"""
