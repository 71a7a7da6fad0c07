-- Gives the positions, from 1, of the leases that are lost.
local ids, tokens, lease_length = unpack(cmsgpack.unpack(ARGV[1]))
if KEYS[3] then overfills() end

local ends = now + lease_length
local ends_digits = digits(ends)
local extended = memo(function(lease) return amended(lease, {ends = ends}) end)

local lost, writes, moves = {}, {}, new_moves()
for i, text in ipairs(fetch(LEASES, ids)) do
  local lease = lease_from[text]
  if lease and lease.token == tokens[i] then
    writes[#writes + 1] = ids[i]
    writes[#writes + 1] = extended[lease]
    enter(moves, lease.lane, ids[i], ends_digits)
  else
    lost[#lost + 1] = i
  end
end
each('HSET', LEASES, writes)
requeue(moves)
return lost
