import importlib
import json
import sys

name, url, key, ids = sys.argv[1:]
importlib.import_module(f"tests.support.drivers.{name}").drive(url, key, **json.loads(ids))
