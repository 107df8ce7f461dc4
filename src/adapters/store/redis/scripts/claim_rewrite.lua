-- Takes the turn to have the server's files rewritten, and returns how many erasures that will cover.
-- Returns nothing if it is not yet time, or if the last rewrite has covered them all.

local rest, run, last_succeeded = ARGV[2], ARGV[3], ARGV[4] == '1'
local erased, next_turn, asked, asked_of = unpack(redis.call('HMGET', rewrite, 'erased', 'next', 'asked', 'run'))

if not erased or tonumber(next_turn or 0) > server_time() then
  return nil
elseif asked == erased and asked_of == run and last_succeeded then
  redis.call('UNLINK', rewrite)
  return nil
end
write_even_if_full()
redis.call('HSET', rewrite, 'next', server_time() + rest)
return erased
