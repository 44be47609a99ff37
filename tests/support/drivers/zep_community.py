from zep_python.client import Zep


def drive(url, key, user, graph, thread, rows):
    zep = Zep(api_key=key, base_url=url)
    memory = zep.memory
    memory.get(thread)
    memory.search_sessions(text="q", user_id=user)
    memory.get_session_messages(thread)
    for uuid in rows["episodes"]:
        memory.get_session_message(thread, uuid)
        memory.update_message_metadata(thread, uuid, metadata={"seen": True})
    for uuid in rows["edges"]:
        memory.get_fact(uuid)
    memory.get_session(thread)
    memory.update_session(thread, metadata={})
    memory.list_sessions()
    zep.user.get_sessions(user)
