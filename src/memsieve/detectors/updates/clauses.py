"""Finding clauses, and in each the subject and where the verb begins."""

from collections.abc import Iterator
from itertools import pairwise

from memsieve.detectors.updates.grammar import (
    ADDITIONS,
    BYGONE,
    CUES,
    OWNER,
    VERBS,
    words,
)
from memsieve.detectors.updates.tokens import Token, at
from memsieve.detectors.updates.verbs import AUXILIARIES, Clause, read_verbs

_BEFORE_NOUNS = words("a the my of prep")
_NOUN_PHRASE = frozenset(("word", "number", "of", "version"))
_BREAKS = words("stop ask but if self comma and")
_PERMITTING = words("allow permit accept welcome forbid ban prohibit")
_LONGEST_SUBJECT = 14
# What happened before this year can't be news to a memory that an agent wrote.
_BEFORE_ANY_MEMORY = 2020
_OTHER = Token("who", "it")


def clauses_of(tokens: list[Token]) -> Iterator[Clause]:
    subject: list[Token] = []
    for number, (part, continues) in enumerate(_parts(tokens)):
        clause = _clause(part, subject, continues, not number)
        if clause is not None:
            subject = clause.subject
            yield clause


def _parts(tokens: list[Token]) -> Iterator[tuple[list[Token], bool]]:
    """Runs of tokens with one verb each, and whether each continues a sentence. Questions are left out."""
    sentence: list[list[Token]] = [[]]
    supposed = False
    for position, token in enumerate(tokens):
        tag, part = token.tag, sentence[-1]
        if tag not in _BREAKS:
            part.append(token)
        elif tag in ("stop", "ask"):
            if tag == "stop" and not supposed:
                yield from ((one, index > 0) for index, one in enumerate(filter(None, sentence)))
            sentence, supposed = [[]], False
        elif tag == "if":
            supposed = True
        elif tag == "self":
            if at(part, len(part) - 1).tag == "and" and not _has_verb(part[:-2]) and part[0].name:
                # "Rufus and I"
                part.clear()
            elif any(one.tag != "adverb" for one in part):
                sentence.append([])
            sentence[-1].append(token)
        elif tag == "but" and _is_no_conjunction(tokens, position):
            part.append(Token(token.text, "word" if token.text == "due" else "prep", "deadline"))
        elif tag == "but" or _begins_clause(tokens, position + 1, part):
            # "An aunt who lives in Nice": what follows is about somebody else.
            sentence.append(
                [_OTHER] if token.text in ("who", "which") and not _is_self(tokens, position) else []
            )
        else:
            part.append(token)


def _is_self(tokens: list[Token], position: int) -> bool:
    """For "a nurse who lives in Nice", after "is"."""
    before = tokens[max(position - 6, 0) : position]
    return any(one.tag == "be" and other.tag == "a" for one, other in pairwise(before))


def _is_no_conjunction(tokens: list[Token], position: int) -> bool:
    text, following = tokens[position].text, at(tokens, position + 1)
    if text == "due":
        return following.text != "to" or at(tokens, position + 2).form == "base"
    return text == "after" and (following.tag in ("number", "clock") or following.text in ("lunch", "dinner"))


def _begins_clause(tokens: list[Token], position: int, before: list[Token]) -> bool:
    """After a comma or "and"."""
    first = at(before, 0)
    if tokens[position - 1].tag == "comma" and (
        first.tag in ("prep", "adverb") or first.text in ("speaking", "starting", "effective")
    ):
        return at(tokens, position).tag != "number"
    if at(tokens, position).text == "speaking":
        return True
    for token in tokens[position : position + 4]:
        if token.tag != "adverb":
            if token.tag not in ("they", "my", "the") and token.text != "user" and not _has_verb(before):
                return False
            if token.tag in AUXILIARIES or token.tag == "they" or token.text in ("no", "user", "it"):
                return True
            if token.tag in ("my", "the"):
                return any(one.tag in AUXILIARIES for one in tokens[position + 2 : position + 5])
            if token.name:
                following = at(tokens, position + 1)
                return (
                    tokens[position - 1].tag == "and"
                    and following.form == "s"
                    and bool(following.verb)
                    and at(tokens, position + 2).tag in ("the", "a", "my")
                )
            if not token.verb:
                return False
            if token.form == "base" and first.tag == "self" and at(tokens, position + 1).tag != "stop":
                return True
            return token.form in ("s", "past") or token is not tokens[position] or VERBS[token.verb] != "act"
    return False


def _has_verb(tokens: list[Token]) -> bool:
    return _find_verb(tokens) is not None


def _clause(tokens: list[Token], earlier: list[Token], continues: bool, opens: bool) -> Clause | None:
    start = 0
    while at(tokens, start).tag in ("adverb", "and", "comma", "colon"):
        start += 1
    body = tokens[start:]
    if not body or body[0].text == "speaking" or (found := _find_verb(body)) is None:
        return None
    subject = [token for token in body[:found] if token.tag != "adverb"]
    if not subject:
        subject = earlier if continues else []
    elif subject[0].tag == "they" or (len(subject) == 1 and subject[0].text == "it"):
        subject = earlier if earlier or (subject[0].tag == "they" and not opens) else subject
    else:
        subject = _without_owner(subject)
    clause = Clause(subject, [])
    texts = {token.text for token in tokens if not token.name or (token is tokens[0] and token.text != "new")}
    if tokens[0].text == "new" and not at(tokens, 1).name:
        texts.add("new")
    clause.cue, clause.adds = not CUES.isdisjoint(texts), not ADDITIONS.isdisjoint(texts)
    clause.ended = any(token.text in BYGONE and not token.name for token in body[:found]) or (
        tokens[0].text in BYGONE and tokens[0].tag == "adverb"
    )
    read_verbs(clause, body, found)
    clause.unreal |= "almost" in texts and clause.past
    clause.unreal |= clause.verb == "be" and _is_prospect(clause.rest)
    if clause.past and not clause.ended and _is_long_ago(tokens, texts):
        clause.unreal = True
    if clause.kind == "avoid" and clause.past:
        clause.unreal = clause.verb in ("skip", "avoid")
    if clause.kind in ("want", "avoid") and clause.passive and clause.verb in _PERMITTING and not clause.rest:
        # "Pets are allowed"
        clause.subject, clause.rest = [], clause.subject
    if clause.kind == "say" and at(clause.rest, 0).text != "to":
        said = clause.rest[1:] if at(clause.rest, 0).text == "that" else clause.rest
        if len(said) < 40 and (inner := _clause(said, clause.subject, True, False)) is not None:
            inner.ended |= clause.ended
            inner.unreal |= clause.unreal or clause.negated
            clause = inner
    if clause.ended and clause.verb == "be" and any(token.stem == "favorite" for token in clause.rest):
        # "Used to say Bach was my favourite"
        return Clause([], clause.subject, "like", "like", ended=True)
    return clause


def _is_prospect(rest: list[Token]) -> bool:
    """For "is tempted to go" and "is at risk of"."""
    first = at(rest, 0)
    if first.text in ("at-risk", "curious", "unsure", "undecided"):
        return len(rest) > 1
    return first.text in ("tempted", "about", "likely", "ready", "eager") and at(rest, 1).text == "to"


def _is_long_ago(tokens: list[Token], texts: set[str]) -> bool:
    if {"years", "ago"} <= texts or ("as" in texts and not texts.isdisjoint(("child", "kid", "teenager"))):
        return True
    return any(
        1900 < token.number < _BEFORE_ANY_MEMORY and tokens[position - 1].text == "in"
        for position, token in enumerate(tokens)
    )


def _without_owner(subject: list[Token]) -> list[Token]:
    start = subject[0].tag == "the"
    first = at(subject, start)
    if first.tag == "self" or first.text == "there":
        return []
    if at(subject, 1).tag == "and" and first.text in OWNER:
        return []
    if first.text in OWNER and (len(subject) == start + 1 or subject[start + 1].tag == "of"):
        return [Token("my", "my"), *subject[start + 2 :]] if len(subject) > start + 2 else []
    return subject


def _find_verb(tokens: list[Token]) -> int | None:
    for position, token in enumerate(tokens[:_LONGEST_SUBJECT]):
        previous = at(tokens, position - 1)
        if token.tag in AUXILIARIES or token.tag == "not" or (token.tag == "colon" and position):
            return position
        if previous.tag in ("self", "they") and token.tag != "adverb":
            return position
        if token.tag != "word" or previous.tag in _BEFORE_NOUNS or (token.name and position):
            continue
        following = at(tokens, position + 1)
        if token.form == "base":
            likely = previous.form == "s" or previous.tag == "adverb" or previous.text in ("team", "people")
            likely = likely or (tokens[0].form == "s" and previous.name and following.tag == "prep")
            likely = likely or (not position and VERBS[token.verb] in ("like", "prefer", "dislike", "use"))
        elif token.form == "ing":
            likely = False
        elif token.verb:
            likely = True
        elif not position:
            likely = bool(token.form) and following.tag in ("a", "the", "my", "prep", "number")
        else:
            likely = bool(token.form) and (
                following.tag != "word" or following.name or previous.text in OWNER
            )
        if likely and not _verb_follows(tokens, position):
            return position
    # With no better verb in sight: "Indents with tabs", "Learning Greek", "Send receipts to Jo".
    first = at(tokens, 0)
    return 0 if len(tokens) > 1 and (first.verb or first.form in ("s", "past")) else None


def _verb_follows(tokens: list[Token], position: int) -> bool:
    """Whether this word is rather a noun, as in "support hours are" and "backups run"."""
    token, following = tokens[position], at(tokens, position + 1)
    if token.form == "past" and VERBS.get(token.verb) in ("change", "end") and not position:
        return token.text in ("updated", "revised") and any(one.tag in ("be", "colon") for one in tokens)
    if not position and not token.verb and tokens[-1].form == "past" and tokens[-1].verb:
        return True
    if VERBS.get(token.verb) in ("say", "begin") and token.text not in ("start", "reports", "notes"):
        return False
    if token.form == "s" and following.verb and not following.name:
        if following.form == "base" and VERBS.get(token.verb, "act") == "act":
            if token.verb and at(tokens, position - 1).stem in ("team", "company"):
                return False
            return at(tokens, position + 2).tag not in ("end", "word") or not token.verb
        if following.form == "past" and VERBS[following.verb] in ("change", "end"):
            return True
    for later in tokens[position + 1 : position + 8]:
        if later.tag in AUXILIARIES or later.tag == "colon":
            return later.text not in ("be", "being", "having")
        if later.tag in _NOUN_PHRASE or later.tag == "adverb":
            continue
        if (
            token.form != "s"
            or following.text not in ("for", "of", "from")
            or later.tag not in ("prep", "the")
        ):
            break
    return not token.verb and following.text in ("for", "of", "from")
