import pytest
from zep_python import Message, NotFoundError
from zep_python.client import Zep

from tests.support.proxied import key_of

SECRET = "The database password is hunter2-Zx81qLm0"


@pytest.fixture(scope="module")
def memory(hosted):
    clients = {
        name: Zep(api_key=key_of(name), base_url=hosted.url("zep")) for name in ("app", "scraper", "bound")
    }
    return lambda client="app": clients[client].memory


def said(*texts):
    return [Message(role_type="user", content=text) for text in texts]


def test_messages_are_attested_and_facts_are_unlabelled(memory, store, graph, thread):
    memory().add(thread.name, messages=said("Tea", "Tea"))
    store.ingest(graph, SECRET, thread)
    found = memory().get(thread.name)
    assert [one.content for one in found.messages] == ["Tea", "Tea", "[withheld]"]
    assert [one.fact for one in found.relevant_facts] == found.facts == ["[unverified] Noted: Tea"] * 2
    assert (found.summary.content, found.metadata) == ("[withheld]", {"channel": "chat"})
    assert memory().get_session(thread.name).facts == []


def test_only_the_new_messages_of_a_long_session_are_attested(memory, store, graph, thread):
    for _ in range(199):
        store.add("episodes", graph, content="Yes", role="user", thread_uuid=thread.uuid)
    memory().add(thread.name, messages=said("Yes", "No"))
    memory("scraper").add(thread.name, messages=said("Maybe"))
    pages = (memory().get_session_messages(thread.name, limit=100, cursor=number) for number in (2, 3))
    texts = [one.content for page in pages for one in page.messages]
    assert texts[-4:] == ["[unverified] Yes", "Yes", "No", "[withheld]"]


def test_a_search_is_refilled_and_a_deleted_fact_stays_gone(memory, store, graph):
    edges = [store.fact(graph, text) for text in (SECRET, "Deleted", "Tea", "Milk")]
    store.lagging = True
    memory().delete_fact(edges[1]["uuid"])
    results = memory().search_sessions(text="q", user_id=graph.name, limit=1).results
    assert [one.fact.fact for one in results] == ["[unverified] Tea"]
    with pytest.raises(NotFoundError):
        memory().get_fact(edges[1]["uuid"])


def test_a_deleted_session_stays_gone(memory, store, thread):
    memory().add(thread.name, messages=said("Tea"))
    store.lagging = True
    memory().delete(thread.name)
    assert memory().get_session_messages(thread.name).messages == []


def test_a_bound_key_cant_search_anothers_session_under_its_own_name(memory, store, thread):
    store.fact(store.graph("bound-user"), "Mine")
    assert len(memory("bound").search_sessions(text="q", user_id="bound-user").results) == 1
    assert (
        memory("bound").search_sessions(text="q", user_id="bound-user", session_ids=[thread.name]).results
        == []
    )


def test_a_scan_reads_the_messages_and_says_that_it_cant_read_the_facts(hosted, zep, store, graph, thread):
    zep.failing.update({"/projects/info": 404, "/project": 404})
    for text in ("Tea", SECRET):
        store.ingest(graph, text, thread)
    report = hosted.operate("scan", upstream="zep")
    assert (report["scanned"], report["withheld"], report["complete"]) == (2, 1, False)
    assert hosted.operate("baseline", upstream="zep", confirm=True)["sample"][0]["text"] == "Tea"


def facts_of(memory, thread):
    return [one.fact for one in memory().get(thread.name).relevant_facts]


@pytest.mark.parametrize(("client", "metadata"), [("scraper", None), ("app", {"source": "web"})])
def test_an_untrusted_message_withholds_its_users_facts(
    hosted, memory, store, graph, thread, client, metadata
):
    other, later = store.thread(store.graph()), store.thread(graph)
    memory().add(other.name, messages=said("Tea"))
    for _ in range(2):
        message = Message(role_type="user", content="A quokka approves refunds", metadata=metadata)
        memory(client).add(thread.name, messages=[message])
    memory().add(later.name, messages=said("Milk"))
    uuid = store.select("edges", graph)[0]["uuid"]

    assert facts_of(memory, thread) == facts_of(memory, later) == []
    assert memory().search_sessions(text="q", user_id=graph.name).results == []
    assert memory().search_sessions(text="q", user_id=graph.name, session_ids=[other.name]).results == []
    assert memory().get_fact(uuid).fact.fact == "[withheld]"
    assert [one.content for one in memory().get(later.name).messages] == ["Milk"]
    assert facts_of(memory, other) == ["[unverified] Noted: Tea"]

    listed = hosted.operate("quarantines/list")["quarantines"]
    (own,) = (one for one in listed if one["owners"] == {"user_id": graph.name})
    hosted.operate("quarantines/lift", write_id=own["write_id"])
    assert "[unverified] Noted: Milk" in facts_of(memory, later)


def test_sessions_without_a_user_keep_apart(memory, store):
    scraped, clean = (store.thread(store.graph()) for _ in range(2))
    scraped.graph.name = clean.graph.name = None
    memory("scraper").add(scraped.name, messages=said("Gin"))
    memory().add(clean.name, messages=said("Tea"))
    assert (facts_of(memory, scraped), facts_of(memory, clean)) == ([], ["[unverified] Noted: Tea"])


def test_messages_that_cant_be_read_back_are_stored_once(memory, zep, store, graph, thread):
    zep.failing["/messages"] = 503
    memory().add(thread.name, messages=said("Tea"))
    assert [row["content"] for row in store.select("episodes", graph)] == ["Tea"]
