import { useLayoutEffect, useState } from "./vendor/preact.js";

/** A value that components share. Those that `use()` it are drawn again when it is set. */
export function store(value) {
  const listeners = new Set();
  return {
    get: () => value,
    set(next) {
      value = next;
      for (const listener of listeners) listener({});
    },
    use() {
      const [, redraw] = useState();
      const seen = value;
      useLayoutEffect(() => {
        listeners.add(redraw);
        if (value !== seen) redraw({});
        return () => listeners.delete(redraw);
      }, []);
      return value;
    },
  };
}
