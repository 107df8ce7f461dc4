-- Leaves a signal for each live owner of a session's tickets. Returns whether the lock has a live holder.

local session, body, id, remember_for = ARGV[2], ARGV[3], ARGV[4], ARGV[5]
local sent = prefix .. 'signal:' .. id

--- An owner whose lease is about to end may yet renew it.
local GRACE = 1000

if redis.call('EXISTS', sent) == 1 then
  return 1
elseif not has_live_holder(session) then
  return 0
end
redis.call('SET', sent, '', 'PX', remember_for)

---@type table<string, integer[]>
local numbers_by_owner = {}
for _, ticket in ipairs(redis.call('LRANGE', prefix .. 'queue:' .. session, 0, -1)) do
  local owner = owner_of(ticket)
  numbers_by_owner[owner] = numbers_by_owner[owner] or {}
  table.insert(numbers_by_owner[owner], tonumber(string.match(ticket, '%d+$')))
end
for owner, numbers in pairs(numbers_by_owner) do
  local left = lease_left(owner)
  if left > 0 then
    redis.call('RPUSH', inbox_of(owner), cmsgpack.pack({ id, numbers, session, body }))
    -- An owner collects whenever it renews its lease, so only a dead one lets this expire.
    redis.call('PEXPIRE', inbox_of(owner), left + GRACE)
    redis.pcall('PUBLISH', prefix .. 'wake:' .. owner, 'signals')
  end
end
return 1
