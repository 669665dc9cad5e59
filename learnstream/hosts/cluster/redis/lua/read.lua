-- Reads the head, with some students and some seen ids. It reads students, in the order given,
-- only until their states pass a number of bytes.
-- ARGV: the token whose outbox is not wanted (or *), student keys joined, event names joined
-- (each a student key and an event digest), the number of bytes, 1 to read split students' skills.
if not space then return {} end
local SPLIT, AT_ONCE = 0x93, 64  -- A split student is a MessagePack array of three.
local outbox = ARGV[1] ~= '*' and ARGV[1] ~= token and redis.call('HGET', KEYS[1], 'outbox')

local students, states, room = {}, {}, tonumber(ARGV[4])
for at = 1, #ARGV[2], STUDENT do
  students[#students + 1] = string.sub(ARGV[2], at, at + STUDENT - 1)
end
while #states < #students and room > 0 do
  local first, last = #states + 1, math.min(#states + AT_ONCE, #students)
  for _, state in ipairs(redis.call('HMGET', space .. 'students', unpack(students, first, last))) do
    if room <= 0 then break end
    room = room - (state and #state or 0)
    if state and ARGV[5] == '1' and string.byte(state) == SPLIT then
      local skills = redis.call('HVALS', space .. 'skills:' .. students[#states + 1])
      for _, skill in ipairs(skills) do room = room - #skill end
      state = {state, skills}
    end
    states[#states + 1] = state
  end
end

local function pairs_of(hash)
  local found = {}
  if #students > 0 and redis.call('EXISTS', space .. hash) == 1 then
    for student, value in pairs(by_student(hash, ARGV[2], STUDENT)) do
      if value then found[#found + 1] = {student, value} end
    end
  end
  return found
end

-- Those of the event names that were accepted, each with its content digest.
local seen, counts = {}, by_student('counts', ARGV[3], STUDENT + DIGEST)
for at = 1, #ARGV[3], STUDENT + DIGEST do
  local student, digest = struct.unpack('c32c8', ARGV[3], at)
  local count = counts[student]
  local value = count
    and redis.call('HGET', bucket(student, bucket_number(digest, buckets(count))), digest)
  if value then seen[#seen + 1] = student .. digest .. string.sub(value, 1, CONTENT) end
end

return {
  token, body, unfinished, outbox, states, pairs_of('erased'), pairs_of('derived'), table.concat(seen)
}
