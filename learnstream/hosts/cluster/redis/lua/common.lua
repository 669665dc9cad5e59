-- The start of every script. Each script is one atomic step on one journal partition.
--
-- KEYS[1] is the head, `{PREFIX:PARTITION}:head` (or `:shadow`): a hash of `token`, `space`,
-- `body`, `outbox` and `unfinished`. The keys of its keyspace share its hash tag, and so its
-- cluster slot, and start with `{PREFIX:PARTITION}:SPACE:`
--
--   students      student key -> state          skills:KEY   name -> skill, if the student is split
--   seen:KEY:N    event digest -> content digest and journal offset
--   counts        student key -> ids seen       others:KEY   offsets of the student's other records
--   erased        student key -> erasures       derived      student key -> derivations
--   unsettled     the students to be derived    unserved     courses whose events were refused
--   answered:KEY  the student's answer keys     unskilled    student key -> answers with no skill
--   classes       class label -> size           class:SHA    the student keys of one class
--   class-of      student key -> class label    parameters:N a snapshot's parts, then the changes
--
-- KEYS[2] never exists. While a cluster moves a slot, it refuses a command that names a missing
-- key beside another, so no script starts while the keyspace is split between two nodes.

local STUDENT, DIGEST, CONTENT, OFFSET = 32, 8, 4, 5  -- Their lengths in bytes.
local PER_BUCKET = 40

local token, space, body, unfinished =
  unpack(redis.call('HMGET', KEYS[1], 'token', 'space', 'body', 'unfinished'))
local tag = string.match(KEYS[1], '^.*:')
space = space and tag .. space .. ':'

-- Redis does not undo a script that fails midway. One that did leaves the head `unfinished`, and
-- the keyspace is then restored. A full Redis refuses a script at its first write or never.
local function begin_writing(new_token)
  redis.call('HSET', KEYS[1], 'token', new_token, 'unfinished', 1)
end
local function finish_writing()
  if not unfinished then redis.call('HDEL', KEYS[1], 'unfinished') end
end

-- Redis stores a small hash compactly, so a student's seen ids are spread over one bucket for each
-- 40 of them, and the buckets are split one at a time as the count grows (linear hashing).
local function buckets(count)
  return math.floor(count / PER_BUCKET) + 1
end
local function power_of_two_within(number)
  local _, exponent = math.frexp(number)
  return 2 ^ (exponent - 1)
end
local function bucket_number(digest, total)
  if total == 1 then return 0 end
  local half = power_of_two_within(total)
  local number = struct.unpack('>I4', digest) % (2 * half)
  return number < total and number or number - half
end
local numerals = {}  -- Lua is slow to write a number as text.
local function bucket(student, number)
  numerals[number] = numerals[number] or ':' .. number
  return space .. 'seen:' .. student .. numerals[number]
end
local function count_of(student)
  return tonumber(redis.call('HGET', space .. 'counts', student)) or 0
end

-- The fields of a hash, as a table. `joined` holds a student key every `stride` bytes.
local function by_student(hash, joined, stride)
  local found, page = {}, {}
  local function fetch()
    for place, value in ipairs(redis.call('HMGET', space .. hash, unpack(page))) do
      found[page[place]] = value
    end
    page = {}
  end
  for at = 1, #joined, stride do
    local student = string.sub(joined, at, at + STUDENT - 1)
    if found[student] == nil then
      found[student], page[#page + 1] = false, student
      if #page == 1000 then fetch() end
    end
  end
  if #page > 0 then fetch() end
  return found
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
