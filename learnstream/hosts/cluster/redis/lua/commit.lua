-- Writes a commit, if the head's token is still the one that was read.
-- ARGV: that token, the new token, body, outbox, seen ids joined (each a student key, an event
-- digest, a content digest and an offset), the number of regrouped students, (student, label) for
-- each of them, and then commands: each its name, a key of the keyspace, a count, and arguments.
if token ~= ARGV[1] then return 0 end
local stride = STUDENT + DIGEST + CONTENT + OFFSET
local counts = by_student('counts', ARGV[5], stride)
begin_writing(ARGV[2])

local function split(student, total)
  local new = total - 1
  local old = bucket(student, new - power_of_two_within(new))
  local entries, moved, digests = redis.call('HGETALL', old), {}, {}
  for at = 1, #entries, 2 do
    if bucket_number(entries[at], total) == new then
      digests[#digests + 1], moved[#moved + 1] = entries[at], entries[at]
      moved[#moved + 1] = entries[at + 1]
    end
  end
  -- Ids that were made to collide could be more than `unpack` takes at once.
  for first = 1, #digests, 1000 do
    local last = math.min(first + 999, #digests)
    redis.call('HSET', bucket(student, new), unpack(moved, 2 * first - 1, 2 * last))
    redis.call('HDEL', old, unpack(digests, first, last))
  end
end
for at = 1, #ARGV[5], stride do
  local student, digest, value = struct.unpack('c32c8c9', ARGV[5], at)
  local count = (counts[student] or 0) + 1
  counts[student] = count
  if count % PER_BUCKET == 0 then split(student, buckets(count)) end
  redis.call('HSET', bucket(student, bucket_number(digest, buckets(count))), digest, value)
end
local page = {}
for student, count in pairs(counts) do
  page[#page + 1] = student
  page[#page + 1] = string.format('%d', count)
  if #page == 2000 or next(counts, student) == nil then
    redis.call('HSET', space .. 'counts', unpack(page))
    page = {}
  end
end

local at = 7
for _ = 1, tonumber(ARGV[6]) do
  local student, label = ARGV[at], ARGV[at + 1]
  leave_class(student)
  redis.call('HSET', space .. 'class-of', student, label)
  redis.call('SADD', space .. 'class:' .. redis.sha1hex(label), student)
  redis.call('HINCRBY', space .. 'classes', label, 1)
  at = at + 2
end
while at <= #ARGV do
  local last = at + 2 + ARGV[at + 2]
  redis.call(ARGV[at], space .. ARGV[at + 1], unpack(ARGV, at + 3, last))
  at = last + 1
end

redis.call('HSET', KEYS[1], 'body', ARGV[3], 'outbox', ARGV[4])
finish_writing()
return 1
