-- Points the head at another keyspace. The outbox stays, since it may not have been delivered.
-- ARGV: the expected token, the shadow's token if its keyspace is taken over, the new token, the
-- keyspace, body, the key of the parameters, the number of their records, those records, and
-- then (student, erasures, derivations) for each student who starts with a past.
local shadow = tag .. 'shadow'
if (token or '') ~= ARGV[1] then return 0 end
if ARGV[2] ~= '' and redis.call('HGET', shadow, 'token') ~= ARGV[2] then return 0 end
redis.call('HSET', KEYS[1], 'token', ARGV[3], 'space', ARGV[4], 'body', ARGV[5], 'unfinished', 1)
space, unfinished = tag .. ARGV[4] .. ':', false

if ARGV[2] ~= '' then redis.call('DEL', shadow) end
local first_mark = 8 + ARGV[7]
for at = 8, first_mark - 1 do
  redis.call('RPUSH', space .. ARGV[6], ARGV[at])
end
for at = first_mark, #ARGV, 3 do
  if ARGV[at + 1] ~= '' then redis.call('HSET', space .. 'erased', ARGV[at], ARGV[at + 1]) end
  if ARGV[at + 2] ~= '0' then redis.call('HSET', space .. 'derived', ARGV[at], ARGV[at + 2]) end
end
finish_writing()
return 1
