-- Comes before every script. The first argument is the key prefix; a script's own follow it.
-- Every script may be sent again after a lost reply, and then has no further effect.

local prefix = ARGV[1]
local leases, writes, rewrite = prefix .. 'leases', prefix .. 'writes', prefix .. 'rewrite'

--- How many records of a kind one call may evict. It adds at most one.
local EVICTION_STEPS = 8

local format = redis.call('GET', prefix .. 'format')
if not format then
  redis.call('SET', prefix .. 'format', '2')
elseif format ~= '2' then
  return redis.error_reply('FORMAT ' .. format)
end

--- Leases and expiry run on the server's clock, so gateways' clocks need not agree.
---@return integer milliseconds
local function server_time()
  local time = redis.call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end

--- A full server refuses only a script's first write, and never a removal. So after this it refuses none.
local function write_even_if_full()
  redis.call('UNLINK', prefix .. 'nothing')
end

--- Records that the server's files hold text which is gone from its memory.
local function owe_rewrite()
  redis.call('HINCRBY', rewrite, 'erased', 1)
end

---@param ticket string `owner:number`
---@return string
local function owner_of(ticket)
  return string.match(ticket, '^[^:]*')
end

--- Names the field of `writes` that holds what a ticket's last write evicted, in case that write is sent again.
---@param ticket string
local function evictions_field(ticket)
  return ticket .. ':evicted'
end

--- That field holds the state of each session, which may have a summary in it.
---@param ticket string
local function forget_evictions(ticket)
  if redis.call('HDEL', writes, evictions_field(ticket)) == 1 then
    owe_rewrite()
  end
end

---@param owner string
---@param lease string milliseconds
local function extend_lease(owner, lease)
  redis.call('ZADD', leases, server_time() + lease, owner)
end

---@param owner string
---@return number milliseconds, which are not above 0 for a dead owner
local function lease_left(owner)
  return (redis.call('ZSCORE', leases, owner) or 0) - server_time()
end

---@param session string
local function has_live_holder(session)
  local first = redis.call('LINDEX', prefix .. 'queue:' .. session, 0)
  return first and lease_left(owner_of(first)) > 0
end

---@param owner string
local function inbox_of(owner)
  return prefix .. 'signals:' .. owner
end

--- Open turns are kept apart by the holder of their lock, so that a claim passes over all of a live holder's at once.
local NOBODY, turn_holders = 'free', prefix .. 'turn-holders'

---@param holder string an owner, or `NOBODY`
local function turns_of(holder)
  return prefix .. 'turns:' .. holder
end

local function add_turn(session, holder, time)
  redis.call('ZADD', turns_of(holder), time, session)
  if holder ~= NOBODY then
    redis.call('SADD', turn_holders, holder)
  end
end

local function remove_turn(session, holder)
  if redis.call('ZREM', turns_of(holder), session) == 1 and redis.call('EXISTS', turns_of(holder)) == 0 then
    redis.call('SREM', turn_holders, holder)
  end
end

--- Lets the session's open turn, if it has one, follow its lock.
local function move_turn(session, from, to)
  local time = redis.call('ZSCORE', turns_of(from), session)
  if time then
    remove_turn(session, from)
    add_turn(session, to, time)
  end
end

--- Takes a ticket out of its queue, and wakes the waiter that then comes first.
---@param ticket string
---@param session string
local function remove_ticket(ticket, session)
  local queue, owner = prefix .. 'queue:' .. session, owner_of(ticket)
  local was_first = redis.call('LINDEX', queue, 0) == ticket
  redis.call('LREM', queue, 1, ticket)
  redis.call('HDEL', writes, ticket)
  forget_evictions(ticket)
  redis.call('HDEL', prefix .. 'tickets:' .. owner, ticket)
  if redis.call('EXISTS', prefix .. 'tickets:' .. owner) == 0 then
    redis.call('ZREM', leases, owner)
    redis.call('UNLINK', inbox_of(owner))
  end
  local successor = was_first and redis.call('LINDEX', queue, 0)
  if was_first then
    move_turn(session, owner, successor and owner_of(successor) or NOBODY)
  end
  if successor then
    -- A user without the right to publish still works: waiters also look for themselves.
    redis.pcall('PUBLISH', prefix .. 'wake:' .. owner_of(successor), successor)
  end
end
