// Keeps the page current. It waits for the board to change and then reads what is on screen again,
// so a restart loses nothing, and a busy board costs no more than a quiet one.
import { read } from "./api.js";
import { store } from "./store.js";
import { useLayoutEffect, useState } from "./vendor/preact.js";

// Renewed leases move no counter, so a wait also ends after this long.
const WAIT_SECONDS = 4;
const PAUSE_MILLISECONDS = 400;

/** The board, its revision, and what the token may do. */
export const session = store(null);
/** Why the page is not live, or null. */
export const outage = store(null);
/** The board's time in milliseconds. It ticks each second. */
export const clock = store(Date.now());

const loaders = new Set();
let skew = 0;

export const may = (permission) => session.get().permissions.includes(permission);

export async function refresh() {
  const found = await read("ui/session");
  skew = found.now / 1000 - Date.now();
  clock.set(Date.now() + skew);
  session.set(found);
  await Promise.all([...loaders].map((load) => load()));
}

const sleep = (milliseconds) => new Promise((wake) => setTimeout(wake, milliseconds));
const visible = () =>
  new Promise((wake) => document.addEventListener("visibilitychange", wake, { once: true }));

export async function follow() {
  setInterval(() => clock.set(Date.now() + skew), 1000);
  let changes;
  for (;;) {
    // A browser has few connections for each server, so a hidden tab gives up its own.
    if (document.hidden && session.get()) await visible();
    let took = 0;
    try {
      ({ changes } = await read("v1/follow", { changes, wait: WAIT_SECONDS }));
      const start = performance.now();
      await refresh();
      took = performance.now() - start;
      outage.set(null);
    } catch (error) {
      changes = undefined;
      outage.set(error);
    }
    await sleep(PAUSE_MILLISECONDS + 2 * took);
  }
}

/**
 * `{data, error}` from a route, read again when its parameters, `version` or the board change.
 * While `paused`, the board's changes do not count. Data stays on screen until newer data comes,
 * and through an outage.
 */
export function useRead(route, parameters = {}, { paused = false, version, parse } = {}) {
  const [state, setState] = useState({});
  const [latest] = useState({ turn: 0 });
  latest.paused = paused;
  useLayoutEffect(() => {
    let hasData = false;
    const isFrozen = () => latest.paused && hasData;
    const load = async () => {
      if (isFrozen()) return;
      const turn = ++latest.turn;
      const outcome = await read(route, parameters, parse).then(
        (data) => ({ data }),
        (error) => ({ error }),
      );
      if (turn !== latest.turn || isFrozen()) return;
      const isOutage = outcome.error?.code === "offline" || outcome.error?.status === 401;
      if (isOutage && hasData) return;
      hasData = "data" in outcome;
      setState(outcome);
    };
    (latest.load = load)();
    loaders.add(load);
    return () => loaders.delete(load);
  }, [route, JSON.stringify(parameters), version]);
  useLayoutEffect(() => {
    if (latest.wasPaused && !paused) latest.load();
    latest.wasPaused = paused;
  }, [paused]);
  return state;
}
