-- Extends an owner's lease, and removes its tickets whose numbers are the remaining arguments. Returns whether
-- signals wait for it, the next cursor, and the numbers of some of its tickets, for it to check that it has them.

local owner, lease, cursor = ARGV[2], ARGV[3], ARGV[4]
local tickets = prefix .. 'tickets:' .. owner

--- Until then a lapsed owner that comes back keeps every lock that nobody else wanted.
local FORGET_OWNER_AFTER = 10 * 60 * 1000
local TICKETS_PER_CALL = 500

write_even_if_full()
for at = 5, #ARGV do
  local ticket = owner .. ':' .. ARGV[at]
  local session = redis.call('HGET', tickets, ticket)
  if session then
    remove_ticket(ticket, session)
  end
end
if redis.call('EXISTS', tickets) == 1 then
  extend_lease(owner, lease)
end

local dead = redis.call('ZRANGEBYSCORE', leases, '-inf', server_time() - FORGET_OWNER_AFTER, 'LIMIT', 0, 1)[1]
if dead then
  local left_behind = redis.call('HRANDFIELD', prefix .. 'tickets:' .. dead, TICKETS_PER_CALL, 'WITHVALUES')
  for at = 1, #left_behind, 2 do
    remove_ticket(left_behind[at], left_behind[at + 1])
  end
  if #left_behind == 0 then
    redis.call('ZREM', leases, dead)
  end
end

local next_cursor, page = unpack(redis.call('HSCAN', tickets, cursor, 'COUNT', TICKETS_PER_CALL))
local numbers = {}
for at = 1, #page, 2 do
  table.insert(numbers, string.sub(page[at], #owner + 2))
end
return { redis.call('EXISTS', inbox_of(owner)), next_cursor, numbers }
