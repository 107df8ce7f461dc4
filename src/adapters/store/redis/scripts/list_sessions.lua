-- Returns the name, the state and the idle time of each session in a range of names, and whether it is locked.

local index, start, past_end, most = ARGV[2] == '1' and open or names, ARGV[3], ARGV[4], ARGV[5]

local listed = {}
for at, name in ipairs(redis.call('ZRANGEBYLEX', index, '[' .. start, '(' .. past_end, 'LIMIT', 0, most)) do
  local state, written = unpack(redis.call('HMGET', (keys_of(name)), 'state', 'written'))
  listed[at] = { name, state or '', math.max(now - (written or now), 0), has_live_holder(name) and 1 or 0 }
end
return listed
