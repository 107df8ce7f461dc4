-- Returns how many messages it leaves out, the transcript's version, and the rest unless the caller has it.
-- It only reads, so it needs no common part. KEYS: the session and its messages. ARGV: the place to start at, or
-- `checkpoint` or `page`; the version and first place of the caller's copy; and a page's end and length.

if ARGV[1] == 'page' then
  local past_end = math.min(tonumber(ARGV[4]), redis.call('LLEN', KEYS[2]))
  local start = math.max(past_end - ARGV[5], 0)
  return { start, '', 0, start < past_end and redis.call('LRANGE', KEYS[2], start, past_end - 1) or {} }
end

local place = tonumber(ARGV[1])
  or tonumber(string.match(redis.call('HGET', KEYS[1], 'state') or '', '"readFrom":(%d+)'))
  or 0
place = math.min(place, redis.call('LLEN', KEYS[2]))
local version = transcript_version(KEYS[1], KEYS[2])
if version == ARGV[2] and version ~= '' and tonumber(ARGV[3]) <= place then
  return { place, version, 1, {} }
end
return { place, version, 0, redis.call('LRANGE', KEYS[2], place, -1) }
