-- Applies one write of a lock's holder, then evicts a little. Returns 'applied', 'lost' or a full
-- server's refusal; the evicted sessions; and the transcript's version before and after, if it knows them.
-- An empty argument stands for a value that is absent.
-- After the named arguments come the key and body of each erased receipt, and then the messages.

local session, ticket, lease = ARGV[2], ARGV[3], ARGV[4]
local serial, acknowledged = tonumber(ARGV[5]), tonumber(ARGV[6])
local max_idle, max_sessions, unnamed_only = tonumber(ARGV[7]), tonumber(ARGV[8]), ARGV[9] == '1'
local leaves_unnamed, clear, state, empty_state = ARGV[10] == '1', ARGV[11] == '1', ARGV[12], ARGV[13]
local key, receipt_lifetime, receipt = ARGV[14], tonumber(ARGV[15]), ARGV[16]
local is_reset, turn_due_in = ARGV[17] == '1', tonumber(ARGV[18])
local FIRST_ERASED = 20
local first_message = FIRST_ERASED + 2 * ARGV[19]

local record, messages, expiries = keys_of(session)

-- The fence: the ticket still comes first, under the same grant. A server that has forgotten an
-- acknowledged write has a journal with a hole in it, which also ends the lock.
local applied = tonumber(redis.call('HGET', writes, ticket) or 0)
if redis.call('LINDEX', prefix .. 'queue:' .. session, 0) ~= ticket or applied < acknowledged or applied > serial then
  return { 'lost', {}, {} }
elseif applied == serial then
  local evicted = redis.call('HGET', writes, evictions_field(ticket))
  return { 'applied', evicted and cmsgpack.unpack(evicted) or {}, {} }
end

-- Scripts are not rolled back, so whatever can fail comes first: a key of another type fails these
-- reads, and a full server refuses only a script's first write.
redis.call('HLEN', record)
redis.call('ZCARD', expiries)
redis.call('LLEN', messages)
if clear and #ARGV < first_message then
  write_even_if_full()
end
local has_room, refusal = pcall(extend_lease, owner_of(ticket), lease)
if not has_room then
  -- Retention must go on, or the server would stay full.
  write_even_if_full()
  remove_expired_receipts()
  return { refusal.err or refusal, evict_due(), {} }
end

local version_before = transcript_version(record, messages)
local stays_unnamed = leaves_unnamed and (is_empty(session) or is_unnamed(session))
redis.call('HSET', writes, ticket, serial)
if clear then
  redis.call('UNLINK', messages)
end
if is_reset then
  owe_rewrite()
end
for at = FIRST_ERASED, first_message - 1, 2 do
  redis.call('SET', receipt_key(ARGV[at], session), ARGV[at + 1], 'XX')
end
for at = first_message, #ARGV do
  redis.call('RPUSH', messages, ARGV[at])
end
if state == empty_state then
  redis.call('HDEL', record, 'state')
elseif state ~= '' then
  redis.call('HSET', record, 'state', state)
end
if turn_due_in then
  redis.call('ZADD', open, 0, session)
  add_turn(session, owner_of(ticket), now + turn_due_in)
elseif state ~= '' and redis.call('ZREM', open, session) == 1 then
  remove_turn(session, owner_of(ticket))
end
if key ~= '' then
  redis.call('SET', receipt_key(key, session), receipt)
  expire_receipt_at(key, session, now + receipt_lifetime)
end

redis.call('HDEL', record, 'unnamed')
redis.call('ZREM', due, session)
if is_empty(session) then
  remove_session(session)
else
  redis.call('ZREM', stays_unnamed and recent or unnamed, session)
  redis.call('ZADD', stays_unnamed and unnamed or recent, now, session)
  redis.call('HSET', record, 'stamp', ticket .. ':' .. ARGV[5])
  if stays_unnamed then
    redis.call('HSET', record, 'unnamed', 1)
  end
  redis.call('HSET', record, 'written', now)
  if has_content(session) then
    redis.call('ZADD', names, 0, session)
  else
    redis.call('ZREM', names, session)
  end
  if max_idle and (stays_unnamed or not unnamed_only) then
    evict_at(session, now + max_idle + 1)
  end
end

remove_expired_receipts()
if max_sessions then
  limit_sessions(max_sessions, unnamed_only)
end
local evicted = evict_due()
if #evicted > 0 then
  redis.call('HSET', writes, evictions_field(ticket), cmsgpack.pack(evicted))
else
  forget_evictions(ticket)
end
return { 'applied', evicted, { version_before, transcript_version(record, messages) } }
