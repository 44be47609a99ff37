"""Reading `/metrics`: `scrape(url).total("verdicts_total", verdict="use_now")`."""

import httpx
from prometheus_client.parser import text_string_to_metric_families


class Scrape:
    def __init__(self, text):
        self.text = text
        self.samples = [one for family in text_string_to_metric_families(text) for one in family.samples]

    def matching(self, name, **labels):
        named = (one for one in self.samples if one.name == f"memsieve_{name}")
        return [one for one in named if labels.items() <= one.labels.items()]

    def total(self, name, **labels):
        """`None` if there is no such series."""
        found = self.matching(name, **labels)
        return sum(one.value for one in found) if found else None


def scrape(url):
    # No TLS here, and making a context for it takes longer than a scrape.
    reply = httpx.get(f"{url}/metrics", trust_env=False, verify=False, timeout=30)
    assert reply.status_code == 200, reply.text
    return Scrape(reply.text)
