// Retrying and cancelling, for one task or many.
import { read, write } from "../api.js";
import { html } from "../vendor/preact.js";
import { count, plural } from "./basics.js";
import { announce, confirm, done } from "./dialogs.js";

export const RETRY = {
  operation: "retry",
  label: "Retry",
  past: "Retried",
  about: "Each starts again with all its attempts, and so do the tasks that failed with it.",
  option: ["fresh", "Forget stored results and answers"],
  appliesTo: ({ status }) => status === "FAILED" || status === "CANCELLED",
  // A task cannot be retried before those that it depends on.
  inOrder: (newestFirst) => newestFirst.toReversed(),
};
export const CANCEL = {
  operation: "cancel",
  label: "Cancel",
  past: "Cancelled",
  about: "A running step's writes are refused, and dependent tasks fail.",
  option: ["descendants", "Also cancel all descendants"],
  appliesTo: ({ status }) => ["WAITING", "PENDING", "RUNNING"].includes(status),
  // Or a dependent would fail before it was cancelled.
  inOrder: (newestFirst) => newestFirst,
};

/** The error that stopped it, if any. A task that came back with its dependency needs no retry. */
async function apply(action, id, fields) {
  try {
    const { status } = await write(action.operation, { id, ...fields });
    if (action === CANCEL && status !== "CANCELLED")
      return new Error(`${id} had already finished.`);
  } catch (error) {
    const task = await read("v1/task", { id }).catch(() => null);
    if (action === CANCEL || !task || action.appliesTo(task)) return error;
  }
}

/** Ask, then act on the tasks, which come newest first. Resolves to whether it went ahead. */
export async function perform(action, tasks) {
  const [option, optionLabel] = action.option;
  const title = `${action.label} ${plural(tasks.length, "task")}`;
  const body = html`<p>${action.about}</p>
    <label class="check"><input type="checkbox" name=${option} />${optionLabel}</label>`;
  const choices = await confirm(`${title}?`, body, title);
  if (!choices) return false;

  let [succeeded, problem] = [0, null];
  for (const { id } of action.inOrder(tasks)) {
    const error = await apply(action, id, { [option]: option in choices });
    problem ??= error;
    if (error?.code === "offline") break;
    if (!error) succeeded += 1;
    announce(`${count(succeeded)} of ${count(tasks.length)}…`, "busy");
  }
  if (problem) {
    done(`${action.past} ${count(succeeded)} of ${count(tasks.length)}. ${problem.message}`, "bad");
  } else {
    done(`${action.past} ${plural(succeeded, "task")}.`);
  }
  return true;
}
