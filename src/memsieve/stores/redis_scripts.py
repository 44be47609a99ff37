"""The Lua that Redis runs. An optional value travels as "" for absent, or else with "=" before it."""


def optional(value: bytes | None) -> bytes:
    return b"" if value is None else b"=" + value


_HELPERS = """
local function holds(name, expected)
  local value = redis.call('HGET', KEYS[1], name)
  return (value and '=' .. value or '') == expected
end
local function set(name, value)
  if value == '' then redis.call('HDEL', KEYS[1], name)
  else redis.call('HSET', KEYS[1], name, string.sub(value, 2)) end
end
"""

# KEYS: a table. ARGV: name, expected, new, and so on.
SWAP = f"""{_HELPERS}
local took = {{}}
for i = 1, #ARGV, 3 do
  local held = holds(ARGV[i], ARGV[i + 1])
  if held then set(ARGV[i], ARGV[i + 2]) end
  took[#took + 1] = held and 1 or 0
end
return took"""

# KEYS: the table `ledger`, the stream. ARGV: the guard's three, the first id to keep, then names and values.
# XTRIM comes first: once a script has written, Redis lets it finish, so retention works when memory is full.
COMMIT = f"""{_HELPERS}
if not holds(ARGV[1], ARGV[2]) then return 0 end
redis.call('XTRIM', KEYS[2], 'MINID', ARGV[4])
set(ARGV[1], ARGV[3])
for i = 5, #ARGV, 2 do set(ARGV[i], ARGV[i + 1]) end
return 1"""

# KEYS: the table `ledger`, the stream. ARGV: the guard's three, then trace id, entry, link, and so on.
ADOPT = f"""{_HELPERS}
if not holds(ARGV[1], ARGV[2]) then return 0 end
for i = 4, #ARGV, 3 do
  redis.call('XADD', KEYS[2], '*', 'trace_id', ARGV[i], 'entry', ARGV[i + 1], 'link', ARGV[i + 2])
end
set(ARGV[1], ARGV[3])
return 1"""

# KEYS: tables, of which the first to have a name answers. ARGV: names.
FIRST_OF = """
local values = {}
for i, name in ipairs(ARGV) do
  for _, key in ipairs(KEYS) do
    values[i] = redis.call('HGET', key, name)
    if values[i] then break end
  end
end
return values"""

# KEYS: a stream. ARGV: ids.
FETCH = """
local found = {}
for _, id in ipairs(ARGV) do found[#found + 1] = redis.call('XRANGE', KEYS[1], id, id)[1] end
return found"""

# KEYS: the prompts. ARGV: how many to keep, and for how many milliseconds, by Redis's own clock.
TRIM_PROMPTS = """
local now = redis.call('TIME')
local oldest = math.max(0, now[1] * 1000 + math.floor(now[2] / 1000) - ARGV[2])
redis.call('XTRIM', KEYS[1], 'MAXLEN', ARGV[1])
return redis.call('XTRIM', KEYS[1], 'MINID', string.format('%.0f', oldest))"""

# KEYS: tables of notes, this period's first. ARGV: how many fill it. A full one takes the older ones' place.
TRIM_NOTES = """
if redis.call('HLEN', KEYS[1]) < tonumber(ARGV[1]) then return 0 end
redis.call('UNLINK', unpack(KEYS, 2))
redis.call('RENAME', KEYS[1], KEYS[2])
return 1"""

# KEYS: the stamp. ARGV: this release's. Reading comes first, since it works when memory is full.
STAMP = """
local stamp = redis.call('GET', KEYS[1])
if not stamp then redis.call('SET', KEYS[1], ARGV[1]) end
return stamp or ARGV[1]"""

# KEYS: the tenants. ARGV: one of them.
ENROL = """
if redis.call('SISMEMBER', KEYS[1], ARGV[1]) == 0 then redis.call('SADD', KEYS[1], ARGV[1]) end
return 1"""
