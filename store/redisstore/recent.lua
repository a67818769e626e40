-- Adds to a sorted set whose members lapse, scored by when they were added, in µs.
-- ARGV: a member's life in ms, the most members to keep, then the members.
local key, life, most = KEYS[1], ARGV[1], ARGV[2]
local clock = redis.call('TIME')
local now = clock[1] * 1000000 + clock[2]

redis.call('ZREM', key, '') -- lets the writes below through on a full Redis
for i = 3, #ARGV do redis.call('ZADD', key, now, ARGV[i]) end

local lapsed = redis.call('ZCOUNT', key, '-inf', now - life * 1000)
local excess = redis.call('ZCOUNT', key, '-inf', '+inf') - most
if lapsed > 0 or excess > 0 then
  for _, member in ipairs(redis.call('ZRANGE', key, 0, math.max(lapsed, excess) - 1)) do redis.call('ZREM', key, member) end
end
redis.call('PEXPIRE', key, life)
return {}
