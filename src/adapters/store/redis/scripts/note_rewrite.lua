-- Records that this run of the server has begun a rewrite that covers so many erasures.

local erased, run = ARGV[2], ARGV[3]

if redis.call('EXISTS', rewrite) == 1 then
  write_even_if_full()
  redis.call('HSET', rewrite, 'asked', erased, 'run', run)
end
