-- Starts a namespace's scripts: its keys, the clock and the format check. See ../layout.py for what each key holds.
-- ARGV[1] is a MessagePack array of the script's arguments. Binary ones follow it, as Redis cannot unpack those.
-- A script cannot roll back, but a full server never stops one midway: it refuses only the first write.

local FORMAT = 1
local CHUNK = 4000 -- even, and half of the values that unpack() can give

local call, format, sub = redis.call, string.format, string.sub

local META = KEYS[1]
local PREFIX = sub(META, 1, -#'meta' - 1)
local RECORDS, IDS, LEASES, LANES = PREFIX .. 'records', PREFIX .. 'ids', PREFIX .. 'leases', PREFIX .. 'lanes'
local RECEIPTS, OLD_RECEIPTS = PREFIX .. 'receipts', PREFIX .. 'old-receipts'
local QUEUE, STREAMS, STREAM = PREFIX .. 'lane:', PREFIX .. 'histories', PREFIX .. 'history:'

local stored_format, last_token, mend_cursor, rotated_at =
  unpack(call('HMGET', META, 'format', 'token', 'mend', 'rotated'))
if stored_format and (tonumber(stored_format) or math.huge) > FORMAT then
  return redis.error_reply('TICKONCE_FORMAT ' .. stored_format)
end

-- A worker passes a third key. Its writes grow only the history, which it can prune, so they go through on a full
-- server too: that refuses a script's first write only if it could add data.
local function overfills()
  local written = redis.pcall('HSETNX', META, 'format', FORMAT)
  call('DEL', KEYS[3])
  return type(written) == 'table' and string.find(written.err, 'OOM') ~= nil
end

local time = call('TIME')
local now_micros = time[1] * 1000000 + time[2]
local now = math.floor(now_micros / 1000)

-- Lua's own conversion keeps only 14 digits.
local function digits(number)
  return format('%d', number)
end

local function stamp_format()
  if not stored_format then
    call('HSET', META, 'format', FORMAT)
    stored_format = FORMAT
  end
end

-- Runs a command on any number of arguments.
local function each(command, key, arguments)
  for first = 1, #arguments, CHUNK do
    call(command, key, unpack(arguments, first, math.min(first + CHUNK - 1, #arguments)))
  end
end

-- HMGET of any number of fields.
local function fetch(key, fields)
  local values = {}
  for first = 1, #fields, CHUNK do
    local chunk = call('HMGET', key, unpack(fields, first, math.min(first + CHUNK - 1, #fields)))
    if first == 1 then
      values = chunk
    else
      for i = 1, #chunk do values[first + i - 1] = chunk[i] end
    end
  end
  return values
end

-- The members of a sorted set that start with this text. No UTF-8 text holds the byte 255.
local function starting_with(key, text, limit)
  return call('ZRANGEBYLEX', key, '[' .. text, '(' .. text .. '\255', 'LIMIT', 0, digits(limit))
end

-- A table that computes each value when it is first asked for.
local function memo(compute)
  return setmetatable({}, {__index = function(known, key)
    local value = compute(key)
    known[key] = value
    return value
  end})
end

local function new_list()
  return {}
end

-- Receipts expire by generation rather than by TTL, which would let the common volatile-* policies evict them.
local function expire_receipts(window)
  if rotated_at and now > rotated_at + window then
    call('UNLINK', OLD_RECEIPTS)
    call('HDEL', META, 'rotated')
    rotated_at = false
    if call('EXISTS', RECEIPTS) == 1 then
      call('RENAME', RECEIPTS, OLD_RECEIPTS)
      call('HSET', META, 'rotated', digits(now))
      rotated_at = now
    end
  end
end

local function commit_receipt(op, part)
  return 'commit:' .. part .. ':' .. op
end

local function find_receipt(name)
  return call('HGET', RECEIPTS, name) or call('HGET', OLD_RECEIPTS, name)
end

local function leave_receipt(name, receipt)
  call('HSET', RECEIPTS, name, receipt, '', 'Without a value this long, Redis would search up to 512 receipts one by one.')
  if not rotated_at then call('HSET', META, 'rotated', digits(now)) end
  stamp_format()
end

local function announce(channel, hints)
  redis.pcall('PUBLISH', channel, cjson.encode(hints)) -- a user who may not publish can still commit
end
