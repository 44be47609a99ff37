from tests.support.ledgers import opened, store, store_url

__all__ = ["opened", "store", "store_url"]
