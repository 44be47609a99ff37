from hypothesis import given
from hypothesis import strategies as st

from memsieve.upstreams.filters import implied_names

USERS = ["a", "b", "c"]
names = st.sampled_from([*USERS, "*"])
leaves = st.one_of(
    st.fixed_dictionaries({"user_id": names | st.fixed_dictionaries({"in": st.lists(names, min_size=1)})}),
    st.fixed_dictionaries({"user_id": st.fixed_dictionaries({"ne": names})}),
    st.fixed_dictionaries({"agent_id": names}),
)
filters = st.recursive(
    leaves,
    lambda inner: st.dictionaries(
        st.sampled_from(["AND", "OR", "NOT"]), st.lists(inner, min_size=1), min_size=1
    ),
    max_leaves=8,
)


def matches(condition, row):
    def holds(key, value):
        if key in ("AND", "OR", "NOT"):
            results = [matches(branch, row) for branch in value]
            return {"AND": all(results), "OR": any(results), "NOT": not any(results)}[key]
        if isinstance(value, str):
            return value in ("*", row[key])
        return row[key] != value["ne"] if "ne" in value else bool({"*", row[key]} & set(value["in"]))

    return all(holds(key, value) for key, value in condition.items())


@given(filters, st.sampled_from(USERS), st.sampled_from(USERS))
def test_a_row_that_matches_its_filter_is_never_of_the_wrong_owner(condition, user, agent):
    implied = implied_names(condition, "user_id")
    assert not matches(condition, {"user_id": user, "agent_id": agent}) or implied is None or user in implied


def test_ids_are_compared_as_stores_keep_them():
    assert implied_names({"user_id": " a "}, "user_id") == {"a"}
    assert implied_names({"$and": [{"user_id": {"$in": [42, 7.0]}}]}, "user_id") == {"42", "7"}
    assert implied_names({"metadata": {"customer": "c"}, "user_id": "a"}, "customer") == {"c"}
