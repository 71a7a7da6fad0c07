local op, wants, lease_length, control_id, expected_control, replay, window = unpack(cmsgpack.unpack(ARGV[1]))
if KEYS[3] then overfills() end

local ends = now + lease_length
local ends_digits = digits(ends)
local receipt = 'claim:' .. op
local control = control_version(control_id)

local wanted, want_of = {}, {}
for _, want in ipairs(wants) do
  local lane = want[1]
  if not want_of[lane] then
    wanted[#wanted + 1], want_of[lane] = lane, {limit = want[2], mark = want[3]}
  end
end

-- Each lane's earliest wake time apart from these records.
local function wakes_beyond(ids)
  local claimed, wakes = {}, {}
  for _, id in ipairs(ids) do claimed[id] = true end
  for _, lane in ipairs(wanted) do
    local rank = 0
    while claimed[call('ZRANGE', QUEUE .. lane, rank, rank)[1] or false] do rank = rank + 1 end
    wakes[lane] = wake_at(lane, rank)
  end
  return wakes
end

-- Finds what this op claimed before among all the leases: slow, but rare, and a claim need not keep a list.
local function claim_again()
  local all, ids = call('HGETALL', LEASES), {}
  for i = 1, #all, 2 do
    local lease = lease_from[all[i + 1]]
    if lease and lease.claim == op then ids[#ids + 1] = all[i] end
  end
  local ids, values, leases = load(ids)
  local writes, moves = {}, new_moves()
  for i, id in ipairs(ids) do
    local lease = lease_from[leases[i]]
    leases[i] = amended(lease, {ends = ends})
    writes[2 * i - 1], writes[2 * i] = id, leases[i]
    enter(moves, lease.lane, id, ends_digits)
  end
  each('HSET', LEASES, writes)
  requeue(moves)
  return ids, values, leases
end

local function woken()
  local ids, lanes, size, latest = {}, {}, 0, digits(now)
  for _, lane in ipairs(wanted) do
    local limit = digits(want_of[lane].limit)
    local found = call('ZRANGEBYSCORE', QUEUE .. lane, '-inf', latest, 'LIMIT', '0', limit)
    if #found == 0 and notice_lost({lane}) then
      mend()
      found = call('ZRANGEBYSCORE', QUEUE .. lane, '-inf', latest, 'LIMIT', '0', limit)
    end
    for i = 1, #found do ids[size + i], lanes[size + i] = found[i], lane end
    size = size + #found
  end
  return load_queued(ids, lanes)
end

local function claim()
  local ids, values, leases, lanes = woken()
  if #ids == 0 then return ids, values, leases, wakes_beyond(ids) end

  -- One token serves the whole claim: it is above every token that the namespace has given out.
  local token = math.max((tonumber(last_token) or 0) + 1, now_micros)
  call('HSET', META, 'token', digits(token))

  local writes, entries, lane, fresh, list, size = {}, {}, nil, nil, nil, 0
  for i = 1, #ids do
    if lanes[i] ~= lane then
      lane, list, size = lanes[i], {}, 0
      entries[lane] = list
      fresh = lease_text({
        version = op, token = token, ends = ends, claimed_at = now, mark = want_of[lane].mark, lane = lane, claim = op,
      })
    end
    local id, taken_over = ids[i], leases[i] and lease_from[leases[i]]
    local text = taken_over and amended(taken_over, {version = op, token = token, ends = ends, claim = op}) or fresh
    leases[i], writes[2 * i - 1], writes[2 * i] = text, id, text
    list[size + 1], list[size + 2], size = ends_digits, id, size + 2
  end
  each('HSET', LEASES, writes)

  local wakes, heads = {}, {}
  for _, lane in ipairs(wanted) do
    local list = entries[lane]
    local wake = wake_at(lane, list and digits(#list / 2) or '0')
    wakes[lane] = wake
    if list then
      each('ZADD', QUEUE .. lane, list)
      heads[#heads + 1] = lane
      heads[#heads + 1] = wake and wake < ends and digits(wake) or ends_digits
    end
  end
  each('HSET', LANES, heads)
  return ids, values, leases, wakes
end

expire_receipts(window)
local seen = find_receipt(receipt)
local ids, values, leases, wakes = {}, {}, {}, nil
if seen or replay then ids, values, leases = claim_again() end
local again = #ids > 0
-- Seen before but not marked as a replay, it may be a first sending that came late, whose answer nobody will read.
if not again and control == expected_control and (replay or not seen) then
  ids, values, leases, wakes = claim()
end
if replay or #ids > 0 then leave_receipt(receipt, '') end

local flat_wakes = {}
for lane, wake in pairs(wakes or wakes_beyond(ids)) do
  flat_wakes[#flat_wakes + 1] = lane
  flat_wakes[#flat_wakes + 1] = digits(wake)
end
return {now, control, reply(ids, values, leases), table.concat(flat_wakes, '\0'), again and 1 or 0}
