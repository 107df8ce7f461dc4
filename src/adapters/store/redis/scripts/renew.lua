-- Extends an owner's lease, and removes the tickets that it no longer has: those numbered below
-- `issued` that are not among the remaining arguments. Returns whether signals wait for it.

local owner, lease, issued = ARGV[2], ARGV[3], tonumber(ARGV[4])

--- Until then a lapsed owner that comes back keeps every lock that nobody else wanted.
local FORGET_OWNER_AFTER = 10 * 60 * 1000

---@type table<string, boolean>
local kept = {}
for at = 5, #ARGV do
  kept[ARGV[at]] = true
end

write_even_if_full()
local tickets = redis.call('HGETALL', prefix .. 'tickets:' .. owner)
for at = 1, #tickets, 2 do
  local number = string.match(tickets[at], '%d+$')
  if not kept[number] and tonumber(number) < issued then
    remove_ticket(tickets[at], tickets[at + 1])
  end
end
if redis.call('EXISTS', prefix .. 'tickets:' .. owner) == 1 then
  extend_lease(owner, lease)
end

local dead = redis.call('ZRANGEBYSCORE', leases, '-inf', server_time() - FORGET_OWNER_AFTER, 'LIMIT', 0, 1)[1]
if dead then
  local left_behind = redis.call('HGETALL', prefix .. 'tickets:' .. dead)
  for at = 1, #left_behind, 2 do
    remove_ticket(left_behind[at], left_behind[at + 1])
  end
  redis.call('ZREM', leases, dead)
end
return redis.call('EXISTS', inbox_of(owner))
