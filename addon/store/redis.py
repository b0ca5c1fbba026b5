"""The backend that several proxies share. Each call is one script, so it is atomic and takes one round trip."""

import re
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import batched, chain
from typing import cast

from redis import Redis, RedisError
from redis.backoff import NoBackoff
from redis.retry import Retry

from crosswire.addon.store.backend import (
    EXPIRED_PER_WRITE,
    MAX_CLAIMS,
    NO_LIMIT,
    RECORD_OVERHEAD,
    TIMEOUT_SECONDS,
    VERSION,
    TooLarge,
    Unusable,
    check_version,
)
from crosswire.addon.store.usage_rows import Figures, Total
from crosswire.protocol import jsonio

_NAMES = ("values", "used", "holders", "total", "log", "version", "claims", "days")
_KEYS = [f"{{crosswire}}:{name}" for name in _NAMES]
_PRELUDE = f"""
local {", ".join(_NAMES)} = unpack(KEYS)
local now, cutoff, max_bytes = ARGV[1], ARGV[2], tonumber(ARGV[3])
-- A server that is out of memory or read-only refuses writes. pcall lets a script that only reads go on.
redis.pcall('SETNX', version, {VERSION})
local found_version = tonumber(redis.call('GET', version) or {VERSION})
if found_version ~= {VERSION} then return found_version end

local function remove(key)
    local size = redis.call('HSTRLEN', values, key)
    redis.call('ZREM', used, key)
    redis.call('HDEL', holders, key)
    if redis.call('HDEL', values, key) == 0 then return false end
    return redis.call('DECRBY', total, size + {RECORD_OVERHEAD})
end

-- `days` lists the days that have usage totals. Each has a hash for each level.
local function totals_key(level, day)
    return days .. ':' .. day .. ':' .. level
end

local function enforce_limits()
    for _, key in ipairs(redis.call('ZRANGEBYSCORE', used, '-inf', cutoff, 'LIMIT', 0, {EXPIRED_PER_WRITE})) do
        remove(key)
    end
    while redis.call('INCRBY', total, 0) > max_bytes do
        local oldest = redis.call('ZRANGE', used, 0, 0)[1]
        if oldest then remove(oldest) else redis.call('DEL', total) end
    end
end
"""
_GET = """
local found, room = {}, tonumber(ARGV[4])
for i = 5, #ARGV do
    local last_use = redis.call('ZSCORE', used, ARGV[i])
    local value = last_use and tonumber(last_use) > tonumber(cutoff) and redis.call('HGET', values, ARGV[i])
    if value then
        room = room - #value
        if room < 0 then return {'too large'} end
        redis.pcall('ZADD', used, now, ARGV[i])
        table.insert(found, ARGV[i])
        table.insert(found, value)
    end
end
return found
"""
_PUT = f"""
for i = 4, #ARGV, 2 do
    local key, value = ARGV[i], ARGV[i + 1]
    local growth = #value - redis.call('HSTRLEN', values, key)
    redis.call('INCRBY', total, growth + redis.call('HSET', values, key, value) * {RECORD_OVERHEAD})
    redis.call('HINCRBY', holders, key, 1)
    redis.call('ZADD', used, now, key)
end
enforce_limits()
"""
_DELETE = """
if not remove(ARGV[4]) then return end
for i = 5, #ARGV do
    if redis.call('HINCRBY', holders, ARGV[i], -1) < 1 then remove(ARGV[i]) end
end
"""
_CLAIM = f"""
if redis.call('HEXISTS', claims, ARGV[4]) == 0 and redis.call('HLEN', claims) < {MAX_CLAIMS} then
    redis.call('HSET', claims, ARGV[4], ARGV[5])
end
return redis.call('HMGET', claims, ARGV[4])
"""
_APPEND_LOG = """
for i = 4, #ARGV do redis.call('RPUSH', log, ARGV[i]) end
enforce_limits()
return {tostring(redis.call('LLEN', log))}
"""
_READ_LOG = "return redis.call('LRANGE', log, 0, ARGV[4] - 1)"
_SETTLE = """
if table.concat(redis.call('LRANGE', log, 0, ARGV[4] - 1)) ~= ARGV[5] then return end
redis.call('LTRIM', log, ARGV[4], -1)
for i = 6, #ARGV, 4 do
    local level, day, names, figures = ARGV[i], ARGV[i + 1], ARGV[i + 2], cjson.decode(ARGV[i + 3])
    local before = cjson.decode(redis.call('HGET', totals_key(level, day), names) or '[]')
    for place, figure in ipairs(figures) do
        figures[place] = string.format('%.17g', figure + (before[place] or 0)) -- cjson would keep only 14 digits.
    end
    redis.call('HSET', totals_key(level, day), names, '[' .. table.concat(figures, ',') .. ']')
    redis.call('ZADD', days, 0, day)
end
return {'settled'}
"""
# Gives one JSON array for each day, since the client takes far longer to read many small values.
_READ_TOTALS = """
local found = {}
for _, day in ipairs(redis.call('ZRANGEBYLEX', days, '[' .. ARGV[5], '+')) do
    table.insert(found, day)
    table.insert(found, '[' .. table.concat(redis.call('HGETALL', totals_key(ARGV[4], day)), ',') .. ']')
end
return found
"""
_TRIM_TOTALS = """
local room = tonumber(ARGV[5])
for _, day in ipairs(redis.call('ZREVRANGE', days, 0, -1)) do
    local key = totals_key(ARGV[4], day)
    if room > 0 then room = room - redis.call('HLEN', key) else redis.call('UNLINK', key) end
end
"""
_BAD_URL = "its URL is not valid; write redis://user:password@host:port/0, with the password percent-encoded"


class RedisBackend:
    def __init__(self, url: str, max_age: float, max_bytes: int) -> None:
        self._max_age = max_age
        self._max_bytes = max_bytes
        # Part of a password with an unescaped /, ? or # would be taken for the host or port, and shown in errors.
        if re.search(r"://.*[/?#].*@", url):
            raise Unusable(_BAD_URL)
        with _reported():
            self._redis = Redis.from_url(
                url,
                protocol=2,
                socket_timeout=TIMEOUT_SECONDS,
                socket_connect_timeout=TIMEOUT_SECONDS,
                retry=Retry(NoBackoff(), 0),  # A repeated write would count its holders twice.
            )

    def get(self, keys: Collection[str], max_bytes: int = NO_LIMIT) -> dict[str, bytes]:
        found = self._call(_GET, [str(max_bytes), *keys])
        if found == [b"too large"]:
            raise TooLarge
        return {key.decode(): value for key, value in zip(found[::2], found[1::2], strict=True)}

    def put(self, records: Mapping[str, bytes]) -> None:
        self._call(_PUT, chain.from_iterable(records.items()))

    def delete(self, key: str, held: Collection[str]) -> None:
        self._call(_DELETE, [key, *held])

    def claim(self, key: str, owner: str) -> bool:
        return self._call(_CLAIM, [key, owner]) == [owner.encode()]

    def append_log(self, rows: Sequence[bytes]) -> int:
        [length] = self._call(_APPEND_LOG, rows)
        return int(length)

    def read_log(self, count: int) -> list[bytes]:
        return self._call(_READ_LOG, [str(count)])

    def settle(self, rows: Sequence[bytes], totals: Sequence[Total]) -> bool:
        arguments: list[str | bytes] = [str(len(rows)), b"".join(rows)]
        for total in totals:
            arguments += [total.level, total.day, jsonio.dumps(total.names), jsonio.dumps(list(total.figures))]
        return self._call(_SETTLE, arguments) == [b"settled"]

    def read_totals(self, level: str, first_day: str) -> list[Total]:
        totals = []
        for day, lines in batched(self._call(_READ_TOTALS, [level, first_day]), 2):
            for names, figures in batched(jsonio.loads(lines), 2):
                totals.append(Total(level, day.decode(), names, Figures._make(figures)))
        return totals

    def trim_totals(self, level: str, keep: int) -> None:
        self._call(_TRIM_TOTALS, [level, str(keep)])

    def close(self) -> None:
        self._redis.close()

    def _call(self, script: str, arguments: Iterable[str | bytes]) -> list[bytes]:
        now = time.time()
        with _reported():
            run = self._redis.register_script(_PRELUDE + script)
            result = run(_KEYS, [now, now - self._max_age, self._max_bytes, *arguments])
        if isinstance(result, int):
            check_version(result)
        return cast(list[bytes], result or [])


@contextmanager
def _reported() -> Iterator[None]:
    try:
        yield
    except (RedisError, OSError) as error:
        # A server that does not know a command quotes its arguments.
        raise Unusable(str(error).partition(", with args")[0]) from None
    except (ValueError, TypeError):
        raise Unusable(_BAD_URL) from None
