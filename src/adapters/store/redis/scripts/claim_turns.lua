-- Returns some sessions whose turn is due and whose lock has no live holder, and puts off their due times.

local most, time, now = tonumber(ARGV[2]), ARGV[3], server_time()
local claim, remember_for = prefix .. 'claim:' .. ARGV[4], ARGV[5]

local earlier = redis.call('GET', claim)
if earlier then
  return cmsgpack.unpack(earlier)
end

local claimed = {}

---@param holder string
local function claim_from(holder)
  local turns = turns_of(holder)
  for _, session in ipairs(redis.call('ZRANGEBYSCORE', turns, '-inf', now, 'LIMIT', 0, most - #claimed)) do
    write_even_if_full()
    redis.call('ZADD', turns, now + time, session)
    table.insert(claimed, session)
  end
end

for _, holder in ipairs(redis.call('SMEMBERS', turn_holders)) do
  if lease_left(holder) <= 0 then
    claim_from(holder)
  end
end
claim_from(NOBODY)
if #claimed > 0 then
  redis.call('SET', claim, cmsgpack.pack(claimed), 'PX', remember_for)
end
return claimed
