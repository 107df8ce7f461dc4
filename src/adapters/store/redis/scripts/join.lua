-- Queues a ticket unless it is queued. Returns the milliseconds left of another holder's lease, or
-- else 0 and the serial number after which this ticket's writes count.

local session, ticket, lease = ARGV[2], ARGV[3], ARGV[4]
local queue, owner = prefix .. 'queue:' .. session, owner_of(ticket)

-- A full server must still give out locks, or no session could be reset to make room.
write_even_if_full()
extend_lease(owner, lease)
redis.call('HSET', prefix .. 'tickets:' .. owner, ticket, session)
if not redis.call('LPOS', queue, ticket) and redis.call('RPUSH', queue, ticket) == 1 then
  move_turn(session, NOBODY, owner)
end

while true do
  local first = redis.call('LINDEX', queue, 0)
  if first == ticket then
    -- Counting from the time sets this grant apart from any that a stray repeat of this call makes later.
    redis.call('HSETNX', writes, ticket, server_time() * 1000)
    return { 0, redis.call('HGET', writes, ticket) }
  end
  local left = lease_left(owner_of(first))
  if left > 0 or owner_of(first) == owner then
    return { math.max(left, 1), 0 }
  end
  remove_ticket(first, session)
end
