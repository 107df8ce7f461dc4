-- Takes some records from format 1 to format 2, and returns whether any are left. A scan may give a member
-- twice, so each step can be repeated.

local max_named_idle, migration = tonumber(ARGV[2]), prefix .. 'migration'

local RECORDS_PER_CALL = 200
local RECEIPTS_OF = 'receipt-expiries:'

local steps = {}

--- Format 1 gave every session an idle limit by default, which the host's own replaces. A time that has a copy in
--- the session's record was set as format 2 sets it.
function steps.limit(name, time)
  if tonumber(redis.call('HGET', (keys_of(name)), 'due') or '') ~= tonumber(time) then
    redis.call('ZREM', due, name)
    redis.call('ZADD', recent, 'NX', now, name)
    if max_named_idle then
      evict_at(name, redis.call('ZSCORE', recent, name) + max_named_idle + 1)
    end
  end
end

--- Returns the scan of the session's receipts, if it has any.
function steps.session(name)
  local record, _, expiries = keys_of(name)
  local written_named = redis.call('ZSCORE', recent, name)
  redis.call('HDEL', record, 'due')
  if written_named then
    redis.call('HDEL', record, 'unnamed')
    redis.call('ZREM', unnamed, name)
  end
  if has_content(name) then
    redis.call('HSET', record, 'written', written_named or redis.call('ZSCORE', unnamed, name) or now)
    redis.call('ZADD', names, 0, name)
  end
  return redis.call('EXISTS', expiries) == 1 and { 'receipt', RECEIPTS_OF .. name, '0' }
end

--- The receipt expires at the same moment as by its TTL, but can no longer be evicted before it.
function steps.receipt(key, _, index)
  local name = string.sub(index, #RECEIPTS_OF + 1)
  local lifetime = redis.call('PTTL', receipt_key(key, name))
  if lifetime >= 0 then
    redis.call('PERSIST', receipt_key(key, name))
    expire_receipt_at(key, name, now + lifetime)
  elseif lifetime == -2 then
    -- The next writes remove it, and its session too if nothing else is in it.
    expire_receipt_at(key, name, 0)
  end
end

local done = 0
while done < RECORDS_PER_CALL and redis.call('EXISTS', migration) == 1 do
  write_even_if_full()
  local step, index, cursor = unpack(cmsgpack.unpack(redis.call('LINDEX', migration, 0)))
  local next_cursor, page = unpack(redis.call('ZSCAN', prefix .. index, cursor, 'COUNT', 100))
  local scans = next_cursor == '0' and {} or { { step, index, next_cursor } }
  for at = 1, #page, 2 do
    scans[#scans + 1] = steps[step](page[at], page[at + 1], index) or nil
  end
  -- Only now, since a script that fails is not rolled back.
  redis.call('LPOP', migration)
  for _, scan in ipairs(scans) do
    redis.call('LPUSH', migration, cmsgpack.pack(scan))
  end
  done = done + 1 + #page / 2
end
return redis.call('EXISTS', migration)
