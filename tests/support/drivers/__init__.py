"""Scripts that make every read of a store through its real SDK, in whichever environment has that SDK.

python -m tests.support.drivers NAME URL KEY IDS_AS_JSON
"""
