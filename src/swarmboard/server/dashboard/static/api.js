// Requests to the server. Addresses are relative, so the page works under any prefix.
import { decode, encode } from "./json.js";
import { queryString } from "./route.js";

const board = new URLSearchParams(location.search).get("board");
const READ_MILLISECONDS = 30_000;

export class Refusal extends Error {
  constructor(status, { code, message }) {
    super(message);
    Object.assign(this, { status, code });
  }
}

async function request(route, parameters, options) {
  let reply, text;
  try {
    reply = await fetch(route + queryString({ ...parameters, board }), options);
    text = await reply.text();
  } catch {
    const doubt = options.method === "POST" ? " The change may or may not have been made." : "";
    throw new Refusal(0, { code: "offline", message: `The server did not answer.${doubt}` });
  }
  if (reply.ok) return text;
  const isOurs = reply.headers.get("content-type") === "application/json";
  const fallback = { code: "offline", message: `The server answered ${reply.status}.` };
  throw new Refusal(reply.status, isOurs ? JSON.parse(text) : fallback);
}

/** `parse` may be JSON.parse for a reply that holds no stored value. */
export async function read(route, parameters = {}, parse = decode) {
  const options = { cache: "no-store", signal: AbortSignal.timeout(READ_MILLISECONDS) };
  return parse(await request(route, parameters, options));
}

export async function write(operation, fields) {
  const body = encode({ ...fields, by: { agent: "dashboard" } });
  const headers = { "content-type": "application/json" };
  return decode(await request(`v1/${operation}`, {}, { method: "POST", headers, body }));
}
