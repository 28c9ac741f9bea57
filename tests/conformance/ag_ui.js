// Holds conversations through the official client, which checks the order and shape of each stream.
// It reads one command a line, and answers each with what the client then has.
import { createInterface } from "node:readline";
import { HttpAgent } from "@ag-ui/client";

const agents = {};

for await (const line of createInterface({ input: process.stdin })) {
  const { tab = "one", url, token, thread, say, messages, resume, leaveAt, props } = JSON.parse(line);
  const headers = { authorization: `Bearer ${token}` };
  const agent = (agents[`${tab} ${thread}`] ??= new HttpAgent({ url, headers, threadId: thread }));
  if (messages) agent.addMessages(messages);
  if (say) agent.addMessage({ id: crypto.randomUUID(), role: "user", content: say });
  const events = [];
  let thrown = null;
  const onEvent = ({ event }) => {
    events.push(event);
    if (event.type === leaveAt) agent.abortRun();
  };
  try {
    await agent.runAgent({ resume, forwardedProps: props }, { onEvent });
  } catch (error) {
    thrown = String(error);
  }
  console.log(JSON.stringify({ events, thrown, messages: agent.messages, interrupts: agent.pendingInterrupts }));
}
