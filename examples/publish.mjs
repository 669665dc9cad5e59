// Posts an answer to the gateway: node publish.mjs [ADDRESS]. `publish` also works in a browser.

async function publish(gateway, token, event) {
  const reply = await fetch(`${gateway}/v1/events?sent_at=${new Date().toISOString()}`, {
    method: "POST",
    headers: {
      "Content-Type": "application/json",
      ...(token && { Authorization: `Bearer ${token}` }),
    },
    body: JSON.stringify(event),
  });
  if (!reply.ok) throw new Error(`${reply.status}: ${await reply.text()}`);
  const [result] = (await reply.json()).results;
  if (result.status === "rejected") throw new Error(result.cause);
  return result;
}

const answer = {
  type: "response",
  event_id: crypto.randomUUID(), // Post this same object again if you ever retry.
  student_id: "ada",
  timestamp: new Date().toISOString(),
  item: "p12",
  skills: ["slope"],
  correct: true,
};
const gateway = process.argv[2] ?? "http://127.0.0.1:8000";
const result = await publish(gateway, process.env.LEARNSTREAM_TOKEN, answer);

// An applied event comes with its prediction, a duplicate with the state, a pending one with neither.
const skills = (result.outputs?.[0] ?? result.state)?.skills;
console.log(result.status, JSON.stringify(skills?.slope));
