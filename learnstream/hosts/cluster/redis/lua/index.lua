-- Says where some students' records are in the journal, up to the head's offset.
-- ARGV: student keys. The reply has, for each: the values of the seen ids joined, the offsets of
-- the other records joined, the erasures, and the derivations.
if not space then return {} end
local students = {}
for place, student in ipairs(ARGV) do
  local seen = {}
  for number = 0, buckets(count_of(student)) - 1 do
    seen[number + 1] = table.concat(redis.call('HVALS', bucket(student, number)))
  end
  students[place] = {
    table.concat(seen),
    redis.call('GET', space .. 'others:' .. student) or '',
    redis.call('HGET', space .. 'erased', student) or '',
    redis.call('HGET', space .. 'derived', student) or '0',
  }
end
return {token, body, unfinished, students}
