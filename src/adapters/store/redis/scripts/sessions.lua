-- Comes before the scripts that keep, expire and evict sessions and receipts, all on the server's clock.
-- No key here has a TTL, because a `volatile-*` policy may evict any key that has one.

local now = server_time()
local recent, unnamed, due, receipts = prefix .. 'recent', prefix .. 'unnamed', prefix .. 'due', prefix .. 'receipts'
--- In byte order: the sessions that have messages or a state, and those that have an open turn.
local names, open = prefix .. 'names', prefix .. 'open'

---@param name string a session's
---@return string record, string messages, string expiries
local function keys_of(name)
  return prefix .. 'session:' .. name, prefix .. 'messages:' .. name, prefix .. 'receipt-expiries:' .. name
end

local function receipt_key(key, name)
  return prefix .. 'receipt:' .. key .. ':' .. name
end

local function expire_receipt_at(key, name, time)
  local _, _, expiries = keys_of(name)
  redis.call('ZADD', expiries, time, key)
  redis.call('ZADD', receipts, time, key .. ':' .. name)
end

local function remove_receipt(key, name)
  local _, _, expiries = keys_of(name)
  redis.call('UNLINK', receipt_key(key, name))
  redis.call('ZREM', expiries, key)
  redis.call('ZREM', receipts, key .. ':' .. name)
end

local function remove_session(name)
  local record, messages, expiries = keys_of(name)
  for _, key in ipairs(redis.call('ZRANGE', expiries, 0, -1)) do
    remove_receipt(key, name)
  end
  redis.call('UNLINK', record, messages)
  for _, index in ipairs({ recent, unnamed, due, names }) do
    redis.call('ZREM', index, name)
  end
end

local function has_content(name)
  local record, messages = keys_of(name)
  return redis.call('EXISTS', messages) == 1 or redis.call('HEXISTS', record, 'state') == 1
end

local function is_empty(name)
  local _, _, expiries = keys_of(name)
  return not has_content(name) and redis.call('EXISTS', expiries) == 0
end

local function is_unnamed(name)
  return redis.call('HEXISTS', (keys_of(name)), 'unnamed') == 1
end

local function evict_at(name, time)
  redis.call('ZADD', due, time, name)
end

local function remove_expired_receipts()
  for _, member in ipairs(redis.call('ZRANGEBYSCORE', receipts, '-inf', now, 'LIMIT', 0, EVICTION_STEPS)) do
    local key, name = string.match(member, '^([^:]*):(.*)$')
    remove_receipt(key, name)
    if is_empty(name) then
      remove_session(name)
    end
  end
end

--- Makes the sessions beyond `max_sessions` due, the unnamed ones first.
local function limit_sessions(max_sessions, unnamed_only)
  local count = redis.call('ZCARD', unnamed) + (unnamed_only and 0 or redis.call('ZCARD', recent))
  for _ = 1, math.min(count - max_sessions, EVICTION_STEPS) do
    evict_at(redis.call('ZPOPMIN', unnamed)[1] or redis.call('ZPOPMIN', recent)[1], now)
  end
end

--- Returns the name of each session that it evicts, whether it was named, and its state.
local function evict_due()
  local evicted = {}
  for _, name in ipairs(redis.call('ZRANGEBYSCORE', due, '-inf', now, 'LIMIT', 0, EVICTION_STEPS)) do
    local record, _, expiries = keys_of(name)
    local last_expiry = tonumber(redis.call('ZRANGE', expiries, -1, -1, 'WITHSCORES')[2] or 0)
    if redis.call('ZSCORE', open, name) then
      -- Only a write closes a turn, and that brings the session back within retention.
      redis.call('ZREM', due, name)
    elseif last_expiry > now or redis.call('EXISTS', prefix .. 'queue:' .. name) == 1 then
      evict_at(name, math.max(last_expiry, now + 1))
    else
      table.insert(evicted, { name, is_unnamed(name) and 0 or 1, redis.call('HGET', record, 'state') or '' })
      remove_session(name)
      owe_rewrite()
    end
  end
  return evicted
end
