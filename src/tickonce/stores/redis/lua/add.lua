-- See adding.py.
local op, id, lane, due_at, earliest, latest, window, horizon, channel = unpack(cmsgpack.unpack(ARGV[1]))
local receipt = commit_receipt(op, '0')

local is_full = KEYS[3] and overfills() -- which only a commit's answer can say
expire_receipts(window)
if find_receipt(receipt) then return now end
if is_full or now < earliest or now > latest then return {now, reply({}, {}, {})} end
if call('HSETNX', RECORDS, id, ARGV[2]) == 0 then return {now, reply(load({id}))} end

local wake, head = digits(due_at), wake_at(lane, '0')
call('HDEL', LEASES, id)
call('ZADD', IDS, '0', id)
if not head then notice_lost({lane}) end
call('ZADD', QUEUE .. lane, wake, id)
if not head or due_at < head then call('HSET', LANES, lane, wake) end
leave_receipt(receipt, cmsgpack.pack({}))
if due_at <= now + horizon then announce(channel, {[lane] = wake}) end
return now
