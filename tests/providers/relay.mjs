// Starts the command in its arguments as an MCP server, and makes each request on standard input through the official
// SDK's client, which negotiates the protocol and validates every answer.
import { createInterface } from "node:readline";

import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const [command, ...args] = process.argv.slice(2);
const client = new Client({ name: "relay", version: "1" });
const methods = {
  initialize: () => client.connect(new StdioClientTransport({ command, args, env: process.env })).then(() => ({})),
  "tools/list": () => client.listTools(),
  "tools/call": (params) => client.callTool(params),
};

for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params } = JSON.parse(line);
  if (id !== undefined) {
    const answer = await methods[method](params).then((result) => ({ result }), (error) => ({ error: `${error}` }));
    console.log(JSON.stringify({ id, ...answer }));
  }
}
await client.close();
