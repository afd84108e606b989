// The screen and its filters live in the address: #/tasks?status=FAILED
import { store } from "./store.js";

function current() {
  const [, screen, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/);
  const given = [...new URLSearchParams(query)].filter(([, value]) => value !== "");
  return { screen: screen || "overview", params: Object.fromEntries(given) };
}

export const route = store(current());
addEventListener("hashchange", () => route.set(current()));

export function queryString(parameters) {
  const given = Object.entries(parameters).filter(([, value]) => value != null && value !== "");
  const query = String(new URLSearchParams(given)).replaceAll("%2F", "/");
  return query && `?${query}`;
}

export const link = (screen, params = {}) => `#/${screen}${queryString(params)}`;

/** This screen with some of its parameters changed. */
export const linkWith = (changes) =>
  link(route.get().screen, { ...route.get().params, ...changes });

export function go(address, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", address);
  route.set(current());
}
