-- After the first, each pair of arguments bounds one row.
local stream = cmsgpack.unpack(ARGV[1])[1]

for i = 2, #ARGV, 2 do call('ZREMRANGEBYLEX', STREAM .. stream, ARGV[i], ARGV[i + 1]) end
if call('EXISTS', STREAM .. stream) == 0 then call('ZREM', STREAMS, stream) end
