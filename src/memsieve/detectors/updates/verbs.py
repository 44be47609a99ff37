"""What a clause's verbs say, and how it is meant: denied, over, only intended."""

from msgspec import Struct

from memsieve.detectors.updates.grammar import ATTITUDES, BYGONE, OPINIONS, PHRASAL, VERBS, words
from memsieve.detectors.updates.lexicon import CHOICES
from memsieve.detectors.updates.tokens import END, Token, at

AUXILIARIES = words("be have do will may can")
_PAST = frozenset(("was", "were", "had", "did"))


class Clause(Struct, gc=False):
    # No tokens is the memory's owner.
    subject: list[Token]
    rest: list[Token]
    # As in `grammar.VERBS`; or `be`, or `have`.
    verb: str = "be"
    kind: str = "be"
    head: Token = END
    negated: bool = False
    passive: bool = False
    # A finished event; a state that is over; something only intended; something wanted, or to be done.
    past: bool = False
    ended: bool = False
    unreal: bool = False
    wanted: bool = False
    ending: str = ""
    cue: bool = False
    adds: bool = False
    ongoing: bool = False
    # "Has read", where a count is a running total.
    perfect: bool = False


def read_verbs(clause: Clause, tokens: list[Token], position: int) -> None:
    """Walk along a chain such as "has not been wanting to", up to the verb that carries the meaning."""
    auxiliary = ""
    while True:
        token, following = at(tokens, position), at(tokens, position + 1)
        tag = token.tag
        if tag == "not":
            clause.negated = True
        elif tag == "adverb" or token.text == "myself":
            clause.ended |= token.text in BYGONE
        elif tag in AUXILIARIES:
            clause.past |= token.text in _PAST
            clause.unreal |= tag == "may" and following.verb not in ("like", "love", "prefer")
            clause.unreal |= tag == "will" and not clause.subject and not clause.cue
            auxiliary = tag
            if tag in ("be", "have", "can", "do"):
                clause.verb = clause.kind = tag
        elif auxiliary == "be" and (token.text, following.text) == ("all", "about"):
            clause.verb = clause.kind = "like"
            position += 2
            break
        elif auxiliary == "be" and token.text in ("down", "up") and following.text == "to":
            clause.verb = clause.kind = "change"
            position += 1
            break
        elif tag == "colon":
            auxiliary = "colon"
        elif token.verb in ("grow", "become") and _is_attitude(tokens, position + 1):
            auxiliary, clause.cue = "be", True
        elif auxiliary == "be" and token.text in ("off", "back") and _is_over(tokens, position):
            clause.negated = clause.cue = True
            clause.verb = clause.kind = "have"
            position += 1
            break
        elif token.verb == "get" and following.form == "past" and following.verb:
            auxiliary, clause.past, clause.cue = "be", True, True
        elif auxiliary == "have" and token.tag == "my" and VERBS.get(tokens[-1].verb) == "end":
            # "Had her braces removed"
            tokens = [*tokens[:position], tokens[-1], *tokens[position:-1]]
            continue
        elif auxiliary == "be" and (skip := _attitude(clause, tokens, position)):
            position += skip
            if at(tokens, position).text != "to" or at(tokens, position + 1).form != "base":
                break
            auxiliary, clause.wanted = "do", clause.wanted or token.text in ("motivated", "determined")
        elif tag != "word" or not _is_verb(token, following, auxiliary):
            break
        else:
            position = _take_verb(clause, tokens, position, auxiliary)
            linked = _next_verb(clause, tokens, position)
            if linked is None:
                break
            position, auxiliary = linked, "do"
            continue
        position += 1
    clause.rest = tokens[position:]
    if clause.verb in ("find", "think") and len(clause.rest) > 1 and tokens[-1].text in OPINIONS:
        clause.verb = clause.kind = OPINIONS[tokens[-1].text]
        clause.rest = clause.rest[:-1]
    if clause.kind in ("like", "dislike") and clause.perfect:
        clause.past, clause.cue = False, clause.cue or clause.verb == "sour"
    if clause.head.verb == "let":
        clause.rest = [token for token in clause.rest if token.verb not in ("lapse", "expire")]
    if clause.verb == "cut" and any(token.text == "out" for token in clause.rest):
        clause.verb, clause.kind = "stop", "end"


def _is_verb(token: Token, following: Token, auxiliary: str) -> bool:
    if not auxiliary:
        return True
    if token.name or auxiliary == "colon":
        return False
    if auxiliary == "be" and not token.verb:
        acts = token.form == "ing" or (token.form == "past" and following.text in ("with", "by", "via"))
        return acts and token.text not in CHOICES and following.tag != "end"
    if auxiliary == "be":
        return token.form in ("past", "ing") and token.text != "drawn"
    return token.form == "past" or token.text in ("become", "come") if auxiliary == "have" else True


def _is_over(tokens: list[Token], position: int) -> bool:
    """For "is off caffeine" and "is back from leave"."""
    following = at(tokens, position + 1)
    return following.text == "from" if tokens[position].text == "back" else following.tag == "word"


def _is_attitude(tokens: list[Token], position: int) -> bool:
    return any(token.text in ATTITUDES and token.tag == "word" for token in tokens[position : position + 2])


def _attitude(clause: Clause, tokens: list[Token], position: int) -> int:
    """Take "a big fan of" or "tired of" for a verb, and say how many tokens it has."""
    for skip, token in enumerate(tokens[position : position + 4], 1):
        if token.text in ATTITUDES and (token.tag == "prep" or at(tokens, position + skip).tag == "prep"):
            clause.verb = clause.kind = ATTITUDES[token.text]
            return skip
        if token.tag not in ("a", "adverb"):
            break
    return 0


def _take_verb(clause: Clause, tokens: list[Token], position: int, auxiliary: str) -> int:
    token = clause.head = tokens[position]
    verb = token.verb or token.stem
    position += 1
    if phrasal := PHRASAL.get((verb, at(tokens, position).text)):
        verb, position, clause.cue = phrasal, position + 1, True
    elif phrasal := PHRASAL.get((verb, tokens[-1].text if tokens[-1].tag == "prep" else "")):
        verb = phrasal
    elif verb == "sign" and any(one.text == "over" for one in tokens[position:]):
        verb = "sell"
    elif verb == "drop" and any(one.text in ("off", "by") for one in tokens[position:]):
        verb = "deliver"
    elif verb in ("lose", "withdraw", "develop") and (feeling := _feeling(tokens, position)):
        verb, position, clause.cue = "like" if verb == "develop" else "stop", feeling + 2, True
    elif (
        verb == "give"
        and at(tokens, position).tag in ("the", "my")
        and _then(tokens, position, "to") is not END
    ):
        verb = "donate"
    elif not token.verb and token.form == "past" and _then(tokens, position, "to").tag == "number":
        verb = "change"
    elif verb == "let" and tokens[-1].verb in ("lapse", "expire"):
        verb = "cancel"
    clause.verb, clause.kind = verb, VERBS.get(verb, "act")
    clause.passive = auxiliary == "be" and token.form == "past"
    clause.perfect = auxiliary == "have"
    clause.ended |= verb == "was"
    clause.ongoing = token.form == "ing"
    if clause.ongoing and auxiliary == "be":
        # Neither "is selling the boat" nor "is moving next year" has happened yet.
        ahead = any(one.text in ("next", "soon") for one in tokens[position:])
        clause.unreal |= ahead and clause.kind in ("change", "get")
        clause.kind = "act" if clause.kind == "end" else clause.kind
    if verb == "expire" and token.form != "past":
        clause.kind = "act"
    if clause.passive and verb in ("plan", "expect"):
        clause.verb, clause.kind = "schedule", "act"
    if token.form == "past" and not clause.passive and token.text != "set":
        clause.past = True
    if verb in ("stand", "mind") and clause.negated:
        clause.verb = clause.kind = "like" if verb == "stand" else "dislike"
    if token.form == "ing" and not auxiliary and clause.kind in ("end", "change"):
        clause.past = True
    return position


def _then(tokens: list[Token], position: int, word: str) -> Token:
    """The token after the next such word."""
    found = (index for index in range(position, len(tokens)) if tokens[index].text == word)
    return at(tokens, next(found, len(tokens)) + 1)


def _feeling(tokens: list[Token], position: int) -> int:
    """Where "interest" stands in "lost all interest in", or 0."""
    for index, token in enumerate(tokens[position : position + 2], position):
        if token.text in ("interest", "taste", "consent", "liking"):
            return index
    return 0


def _next_verb(clause: Clause, tokens: list[Token], position: int) -> int | None:
    """Where the chain goes on, if this verb only says how the next is meant."""
    kind, verb = clause.kind, clause.verb
    position += at(tokens, position).text in ("us", "me", "myself", "up")
    if kind == "want":
        # "Asked the assistant not to"
        for skip, one in enumerate(tokens[position : position + 3]):
            if one.tag == "not" and at(tokens, position + skip + 1).text == "to":
                clause.negated, position = True, position + skip + 1
                break
    token, following = at(tokens, position), at(tokens, position + 1)
    infinitive = token.text == "to" and not following.name
    infinitive = infinitive and (following.form == "base" or following.tag in ("be", "have", "adverb", "not"))
    infinitive = infinitive or (token.text == "to" and following.text in ("quit", "cut", "set"))
    if kind == "need" and token.text == "to":
        # A thing to be done, whatever the verb.
        clause.wanted, clause.kind = True, "todo"
        return None
    gerund = (token.form == "ing" and not token.name and following.tag != "prep") or (
        token.verb and token.form == "ing"
    )
    if clause.head.text == "used" and token.text == "to" and not clause.passive:
        clause.ended, clause.past = True, False
        clause.head = END
        return position + 1
    if kind == "intend":
        return None
    if kind == "end" and clause.negated:
        clause.unreal = True
    if verb == "finish" and gerund and token.verb in ("move", "migrate", "switch", "relocate"):
        return position
    if kind == "end" and gerund:
        if clause.head.form in ("past", "ing") or clause.wanted:
            clause.ended, clause.past, clause.ending = True, False, verb
        return position
    if (kind == "begin" or verb in ("grow", "switch", "change")) and (infinitive or gerund):
        clause.cue |= verb not in ("continue", "tend", "seem")
        clause.adds |= verb in ("start", "begin") and not clause.negated
        clause.unreal |= verb == "decide" and VERBS.get(following.verb) in ("change", "get")
        clause.past = False
        return position + infinitive
    if infinitive and (kind in ("want", "need", "prefer") or verb in ("try", "aim", "go", "get")):
        if kind == "prefer" and following.tag != "be":
            return None
        clause.wanted, clause.past = True, False
        if verb not in ("ask", "request") and VERBS.get(following.verb) in ("change", "end"):
            clause.kind = "intend"
            return None
        return position + 1
    return None
