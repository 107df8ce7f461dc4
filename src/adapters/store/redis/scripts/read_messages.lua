-- Returns how many messages it leaves out, the transcript's version, and the rest unless the caller has it.
-- It only reads, so it needs no common part. KEYS: the session, its messages and `recent`. ARGV: the place to
-- start at, or `checkpoint`; the session's name; and the version and first place of the caller's copy.

local place = tonumber(ARGV[1])
  or tonumber(string.match(redis.call('HGET', KEYS[1], 'state') or '', '"readFrom":(%d+)'))
  or 0
place = math.min(place, redis.call('LLEN', KEYS[2]))
local version = transcript_version(KEYS[1], KEYS[2], KEYS[3], ARGV[2])
if version == ARGV[3] and version ~= '' and tonumber(ARGV[4]) <= place then
  return { place, version, 1, {} }
end
return { place, version, 0, redis.call('LRANGE', KEYS[2], place, -1) }
