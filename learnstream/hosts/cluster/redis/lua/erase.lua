-- Removes a student, and leaves the mark. Doing it twice changes nothing.
-- ARGV: the student, one erasure (in cells of 16 bytes), the derivations that it keeps, the new token.
if not space then return 0 end
local student, offset = ARGV[1], struct.unpack('>i8', ARGV[2])
local marks = redis.call('HGET', space .. 'erased', student) or ''
local is_latest = true
for at = 1, #marks, 16 do
  local other = struct.unpack('>i8', marks, at)
  if other == offset then return 0 end
  is_latest = is_latest and other < offset
end

begin_writing(ARGV[4])
redis.call('HSET', space .. 'erased', student, marks .. ARGV[2])
if tonumber(ARGV[3]) > tonumber(redis.call('HGET', space .. 'derived', student) or 0) then
  redis.call('HSET', space .. 'derived', student, ARGV[3])
end
if is_latest then
  for number = 0, buckets(count_of(student)) - 1 do
    redis.call('DEL', bucket(student, number))
  end
  redis.call('DEL', space .. 'others:' .. student, space .. 'skills:' .. student)
  redis.call('DEL', space .. 'answered:' .. student)
  redis.call('HDEL', space .. 'unskilled', student)
  redis.call('HDEL', space .. 'counts', student)
  redis.call('HDEL', space .. 'students', student)
  redis.call('SREM', space .. 'unsettled', student)
  leave_class(student)
end
finish_writing()
return 1
