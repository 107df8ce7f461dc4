-- Comes before `common.lua`. The version rises first, so that no earlier release writes behind the migration's back.
-- The list `migration` holds the scans that are left, each as its step, its key and its cursor.

if redis.call('GET', ARGV[1] .. 'format') == '1' then
  redis.call('UNLINK', ARGV[1] .. 'receipts-persisted')
  for _, scan in ipairs({ { 'limit', 'due' }, { 'session', 'due' }, { 'session', 'recent' }, { 'session', 'unnamed' } }) do
    redis.call('RPUSH', ARGV[1] .. 'migration', cmsgpack.pack({ scan[1], scan[2], '0' }))
  end
  redis.call('SET', ARGV[1] .. 'format', '2')
end

