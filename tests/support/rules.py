"""Random policies, memories and contexts, over few enough values that rules often match."""

import json

from hypothesis import strategies as st

from memsieve.core.model import STRICTNESS, MemoryFacts
from memsieve.core.policy import compile_policy

scalars = st.sampled_from(["a", "b", "ab", 0, 1, 1.0, 500, True, False])
values = st.one_of(
    scalars, scalars, st.lists(scalars, max_size=2), st.sampled_from([None, ["z"] * 20 + ["a"]])
)
bags = st.fixed_dictionaries({"x": values, "Y y": values})
crowded_bags = bags.map(lambda bag: {f"k{n}": n for n in range(40)} | bag)
operators = st.one_of(
    st.dictionaries(st.sampled_from(["$eq", "$ne", "$contains"]), scalars, min_size=1, max_size=2),
    st.dictionaries(st.sampled_from(["$in", "$nin"]), st.lists(scalars, min_size=1, max_size=3), min_size=1),
    st.dictionaries(
        st.sampled_from(["$gt", "$gte", "$lt", "$lte"]), st.sampled_from([0, 1, 600]), min_size=1
    ),
    st.sampled_from([{"$exists": True}, {"$exists": False}, {"$regex": "^a"}]),
)
leaves = st.one_of(
    st.dictionaries(
        st.sampled_from(["memory.metadata.x", "memory.metadata.Y y", "input.x"]),
        st.one_of(scalars, operators, st.lists(scalars, min_size=1, max_size=2)),
        min_size=1,
        max_size=2,
    ),
    st.sampled_from(
        [
            {"mode": "strict"},
            {"memory.source_trust": "trusted"},
            {"memory.kind": "fact"},
            {"memory.source": "a"},
            {"memory.text": {"$contains": "a"}},
        ]
    ),
)
parts = leaves | st.fixed_dictionaries({"$not": leaves})
conditions = parts | st.builds(
    lambda name, several, beside: {name: several, **beside},
    st.sampled_from(["$or", "$and"]),
    st.lists(parts, min_size=1, max_size=2),
    st.just({}) | leaves,
)
rule_lists = st.lists(
    st.fixed_dictionaries(
        {
            "state": st.sampled_from(["active", "active", "active", "shadow", "draft", "disabled"]),
            "if": conditions,
            "exceptions": st.lists(leaves, max_size=1),
            "then": st.fixed_dictionaries({"verdict": st.sampled_from(list(STRICTNESS))}),
        }
    ),
    min_size=1,
    max_size=4,
).map(lambda rules: [{"id": f"r{n}", **rule} for n, rule in enumerate(rules)])
memories = st.builds(
    MemoryFacts,
    text=st.sampled_from(["a", "b"]),
    metadata=bags | crowded_bags,
    kind=st.sampled_from(["fact", "message"]),
    source=st.sampled_from([None, "a", "b"]),
    source_trust=st.sampled_from(["trusted", "unknown"]),
)
contexts = st.fixed_dictionaries({"input": bags})
modes = st.sampled_from(["firewall", "strict"])


def policy_of(rules):
    return compile_policy(json.dumps({"rules": rules}))
