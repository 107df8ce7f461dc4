-- Comes before the scripts that read and write transcripts.

--- Differs for any two transcripts that a session has had. It is empty until a write has left a stamp.
---@return string
local function transcript_version(record, messages)
  local stamp = redis.call('HGET', record, 'stamp')
  if not stamp then
    return ''
  end
  return stamp .. ':' .. redis.call('LLEN', messages)
end

