-- See layout.encode_changes() for the arguments. A write is false to delete, or {piece, lane, due_at, release}.
local op, part, window, horizon, channel, changes = unpack(cmsgpack.unpack(ARGV[1]))
local ids, expects, writes, spawns, row_owners, row_streams, piece_ends = unpack(changes)
local pieces = ARGV[2]
local is_full = KEYS[3] and overfills()

local receipt = commit_receipt(op, part)
local hints = {}

-- For each pending change, the lane, token and lease of the record that it replaces, or false if it conflicts.
local function check(pending, ids, expects, writes)
  local pending_ids, replaced, unsure, unsure_ids = {}, {}, {}, {}
  for n = 1, #pending do pending_ids[n] = ids[pending[n]] end
  local leases = fetch(LEASES, pending_ids)
  for n = 1, #pending do
    local i, lease = pending[n], lease_from[leases[n]]
    if lease and lease.version == expects[i] then
      replaced[n] = lease -- the usual end of a run, which need not read the record
    else
      local size = #unsure + 1
      replaced[n], unsure[size], unsure_ids[size] = false, n, pending_ids[n]
    end
  end

  local NOTHING, orphan_leases = {token = 0}, {}
  for u, value in ipairs(fetch(RECORDS, unsure_ids)) do
    local n = unsure[u]
    local i = pending[n]
    if not value then
      replaced[n] = expects[i] == '' and writes[i] and NOTHING
      if leases[n] then orphan_leases[#orphan_leases + 1] = ids[i] end
    elseif expects[i] ~= '' and not lease_from[leases[n]] then
      local version, lane, _, token = header(value)
      -- A garbage value's hash is its version, so that it can be parked, replaced or deleted like any record.
      if version == expects[i] or redis.sha1hex(value) == expects[i] then
        replaced[n] = {lane = lane, token = token or 0, stored = true}
      end
    end
  end
  each('HDEL', LEASES, orphan_leases)
  return replaced
end

-- Applies the pending changes. Gives the set of those that it applied, and the ids of the others.
local function apply(pending, ids, expects, writes)
  local replaced = check(pending, ids, expects, writes)
  local applied, refused, moves = {}, {}, new_moves()
  local deleted, released, created, values, leases = {}, {}, {}, {}, {}
  local deletes, releases, creates, stores = 0, 0, 0, 0
  local packed, due_digits = memo(cmsgpack.pack), memo(digits)
  for n = 1, #pending do
    local i, old = pending[n], replaced[n]
    local id, write = ids[i], writes[i]
    applied[i] = old
    if not old then
      refused[#refused + 1] = id
    else
      local held = old.ends and write and not write[4]
      if old.ends and not held then
        releases = releases + 1
        released[releases] = id
      end
      if old.lane and not (write and write[2] == old.lane) then leave(moves, old.lane, id) end
      if write then
        local piece, lane, due_at = write[1], write[2], write[3]
        -- The value ends in a token of 0, one byte long, as only the store knows the token to keep.
        local first, last = piece_ends[piece] + 1, piece_ends[piece + 1]
        local value = old.token == 0 and sub(pieces, first, last) or sub(pieces, first, last - 1) .. packed[old.token]
        values[stores + 1], values[stores + 2], stores = id, value, stores + 2
        if not (old.ends or old.stored) then
          created[creates + 1], created[creates + 2], creates = '0', id, creates + 2
        end
        if held then
          leases[#leases + 1] = id
          leases[#leases + 1] = amended(old, {version = op, lane = lane})
        elseif due_at <= now + horizon and due_at < (hints[lane] or math.huge) then
          hints[lane] = due_at
        end
        enter(moves, lane, id, due_digits[held and old.ends or due_at])
      else
        deletes = deletes + 1
        deleted[deletes] = id
      end
    end
  end
  delete(deleted)
  each('HSET', RECORDS, values)
  each('HDEL', LEASES, released)
  each('HSET', LEASES, leases)
  each('ZADD', IDS, created)
  requeue(moves)
  return applied, refused
end

local function spawn(applied)
  local pending, spawn_ids, absent, spawn_writes, seen = {}, {}, {}, {}, {}
  for _, child in ipairs(spawns) do
    local parent, id, write = unpack(child)
    if applied[parent] and not seen[id] then
      local n = #pending + 1
      pending[n], spawn_ids[n], absent[n], spawn_writes[n], seen[id] = n, id, '', write, true
    end
  end
  if #pending > 0 then apply(pending, spawn_ids, absent, spawn_writes) end
end

-- The rows are the first pieces.
local function add_rows(applied)
  local entries, names = memo(new_list), {}
  for r = 1, #row_owners do
    if applied[row_owners[r]] then
      local list = entries[row_streams[r]]
      local size = #list
      list[size + 1], list[size + 2] = '0', sub(pieces, piece_ends[r] + 1, piece_ends[r + 1])
    end
  end
  for name, list in pairs(entries) do
    each('ZADD', STREAM .. name, list)
    names[#names + 1] = '0'
    names[#names + 1] = name
  end
  each('ZADD', STREAMS, names)
end

-- A receipt lists the changes that were refused. Only those are tried again when the op comes back.
local function pending_changes()
  local pending, earlier = {}, find_receipt(receipt)
  local open = {}
  for _, id in ipairs(earlier and cmsgpack.unpack(earlier) or {}) do open[id] = true end
  for i = 1, #ids do
    if not earlier then pending[i] = i elseif open[ids[i]] then pending[#pending + 1] = i end
  end
  return pending
end

expire_receipts(window)
local pending = pending_changes()
local applied, refused = apply(pending, ids, expects, writes)
spawn(applied)
add_rows(applied)
if #refused < #pending then leave_receipt(receipt, cmsgpack.pack(refused)) end

if next(hints) then
  for lane, due_at in pairs(hints) do hints[lane] = digits(due_at) end
  announce(channel, hints)
end
return {now, refused, reply(load(refused)), is_full and 1 or 0}
