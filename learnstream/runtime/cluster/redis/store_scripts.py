"""The Lua that makes each step on a partition atomic.

KEYS[1] is the head, `{PREFIX:PARTITION}:head` (or `:shadow` while a rebuild fills a space): a hash
of `token`, `space`, `body` and `outbox`. The other keys share its hash tag, and so its cluster
slot, and start with `{PREFIX:PARTITION}:SPACE:`

    students        student key -> state            erased     student key -> erasures
    counts          student key -> events seen      seen:KEY:N event digest -> content digest
    classes         class label -> size             class:SHA  the student keys of one class
    class-of        student key -> class label

Redis stores a small hash compactly, so a student's seen ids are spread over one bucket for each 40
of them, and the buckets are split one at a time as the count grows (linear hashing).
An event's name is the student key (32 bytes) and the event digest (8); its content digest has 4.
"""

_COMMON = """
local PER_BUCKET = 40
local head = redis.call('HMGET', KEYS[1], 'token', 'space', 'body')
local tag = string.match(KEYS[1], '^.*:')
local space = head[2] and tag .. head[2] .. ':'

local function buckets(count)
  return math.floor(count / PER_BUCKET) + 1
end
local function power_of_two_within(number)
  local _, exponent = math.frexp(number)
  return 2 ^ (exponent - 1)
end
local function bucket(student, number)
  return space .. 'seen:' .. student .. ':' .. number
end
local function bucket_number(digest, total)
  local half = power_of_two_within(total)
  local number = struct.unpack('>I4', digest) % (2 * half)
  return number < total and number or number - half
end
local counts = {}
local function count_of(student)
  counts[student] = counts[student] or tonumber(redis.call('HGET', space .. 'counts', student)) or 0
  return counts[student]
end
local function leave_class(student)
  local label = redis.call('HGET', space .. 'class-of', student)
  if not label then return end
  redis.call('HDEL', space .. 'class-of', student)
  redis.call('SREM', space .. 'class:' .. redis.sha1hex(label), student)
  if redis.call('HINCRBY', space .. 'classes', label, -1) == 0 then
    redis.call('HDEL', space .. 'classes', label)
  end
end
"""

READ = (
    _COMMON
    + """
-- ARGV: the token whose outbox is not wanted (or *), student keys joined, event names joined.
if not space then return {} end
local outbox = ARGV[1] ~= '*' and ARGV[1] ~= head[1] and redis.call('HGET', KEYS[1], 'outbox')
local any_erased = redis.call('EXISTS', space .. 'erased') == 1
local states, erased, seen = {}, {}, {}
for at = 1, #ARGV[2], 32 do
  local student = string.sub(ARGV[2], at, at + 31)
  states[#states + 1] = redis.call('HGET', space .. 'students', student)
  local marks = any_erased and redis.call('HGET', space .. 'erased', student)
  if marks then erased[#erased + 1] = {student, marks} end
end
for at = 1, #ARGV[3], 40 do
  local student, digest = string.sub(ARGV[3], at, at + 31), string.sub(ARGV[3], at + 32, at + 39)
  local count = count_of(student)
  local content = count > 0
    and redis.call('HGET', bucket(student, bucket_number(digest, buckets(count))), digest)
  if content then seen[#seen + 1] = student .. digest .. content end
end
return {head[1], head[3], outbox, states, erased, table.concat(seen)}
"""
)

COMMIT = (
    _COMMON
    + """
-- ARGV: expected token, new token, body, outbox, names and contents joined, the number of
-- regrouped students, (student, label) for each of them, then (student, state) pairs.
if head[1] ~= ARGV[1] then return 0 end
-- A full Redis refuses a script at its first write or never, so this is all or nothing.
redis.call('HSET', KEYS[1], 'token', ARGV[2], 'body', ARGV[3], 'outbox', ARGV[4])

local function split(student, total)
  local new = total - 1
  local old = bucket(student, new - power_of_two_within(new))
  local entries = redis.call('HGETALL', old)
  for at = 1, #entries, 2 do
    if bucket_number(entries[at], total) == new then
      redis.call('HSET', bucket(student, new), entries[at], entries[at + 1])
      redis.call('HDEL', old, entries[at])
    end
  end
end
for at = 1, #ARGV[5], 44 do
  local student, digest, content = struct.unpack('c32c8c4', ARGV[5], at)
  local count = count_of(student) + 1
  counts[student] = count
  if count % PER_BUCKET == 0 then split(student, buckets(count)) end
  redis.call('HSET', bucket(student, bucket_number(digest, buckets(count))), digest, content)
end
for student, count in pairs(counts) do
  redis.call('HSET', space .. 'counts', student, count)
end

local first_state = 7 + 2 * ARGV[6]
for at = 7, first_state - 1, 2 do
  local student, label = ARGV[at], ARGV[at + 1]
  leave_class(student)
  redis.call('HSET', space .. 'class-of', student, label)
  redis.call('SADD', space .. 'class:' .. redis.sha1hex(label), student)
  redis.call('HINCRBY', space .. 'classes', label, 1)
end
for at = first_state, #ARGV, 2 do
  redis.call('HSET', space .. 'students', ARGV[at], ARGV[at + 1])
end
return 1
"""
)

INSTALL = """
-- Points the head at a space. The outbox stays, since it may not have been delivered.
-- ARGV: expected token, the shadow's token if its space is taken over, new token, space, body,
-- then (student, erasures) pairs. KEYS[2] is the shadow.
if (redis.call('HGET', KEYS[1], 'token') or '') ~= ARGV[1] then return 0 end
if ARGV[2] ~= '' and redis.call('HGET', KEYS[2], 'token') ~= ARGV[2] then return 0 end
redis.call('HSET', KEYS[1], 'token', ARGV[3], 'space', ARGV[4], 'body', ARGV[5])
if ARGV[2] ~= '' then redis.call('DEL', KEYS[2]) end
for at = 6, #ARGV, 2 do
  redis.call('HSET', string.match(KEYS[1], '^.*:') .. ARGV[4] .. ':erased', ARGV[at], ARGV[at + 1])
end
return 1
"""

ERASE = (
    _COMMON
    + """
-- ARGV: student, one erasure (offset and time), new token. Doing it twice changes nothing.
if not space then return 0 end
local student, offset = ARGV[1], struct.unpack('>i8', ARGV[2])
local marks = redis.call('HGET', space .. 'erased', student) or ''
local is_latest = true
for at = 1, #marks, 16 do
  local other = struct.unpack('>i8', marks, at)
  if other == offset then return 0 end
  is_latest = is_latest and other < offset
end
redis.call('HSET', KEYS[1], 'token', ARGV[3])
redis.call('HSET', space .. 'erased', student, marks .. ARGV[2])
if is_latest then
  for number = 0, buckets(count_of(student)) - 1 do
    redis.call('DEL', bucket(student, number))
  end
  redis.call('HDEL', space .. 'counts', student)
  redis.call('HDEL', space .. 'students', student)
  leave_class(student)
end
return 1
"""
)
