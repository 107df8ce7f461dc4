-- Removes the signals whose ids follow the owner, and returns the next ones: the id of each, the numbers of the
-- tickets that it is for, its session and its body.

local inbox = inbox_of(ARGV[2])

local SIGNALS_PER_CALL = 32

for at = 3, #ARGV do
  local first = redis.call('LINDEX', inbox, 0)
  if first and cmsgpack.unpack(first)[1] == ARGV[at] then
    redis.call('LPOP', inbox)
  end
end
local signals = {}
for at, signal in ipairs(redis.call('LRANGE', inbox, 0, SIGNALS_PER_CALL - 1)) do
  signals[at] = cmsgpack.unpack(signal)
end
return signals
