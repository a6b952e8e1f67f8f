// An action's command, and why it or an attempt at it ended, in words.
import { Link } from "./parts.js";
import { html } from "./view.js";
import { duration, sentence } from "./words.js";

export const UNFINISHED = ["pending", "assigned", "running", "stopping"];
export const ENDED = ["succeeded", "failed", "cancelled", "timed_out"];

const quoted = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'"'"'`)}'`);

// As it would be typed into a shell, which is also how the server's search reads it.
export const commandLine = ({ command }) => command?.map(quoted).join(" ");

const ofLength = (seconds) => (seconds == null ? "" : ` of ${seconds < 1 ? `${seconds}s` : duration(seconds)}`);

// The scheduler's own causes. Any other reason is a worker's text.
const CAUSES = new Map(
  Object.entries({
    max_runtime: (action) => `Stopped at its time limit${ofLength(action.max_runtime)}.`,
    max_queued_time: (action) => `It did not start within its waiting limit${ofLength(action.max_queued_time)}.`,
    deadline: (action) => `It did not finish within its deadline${ofLength(action.deadline)} from its submit.`,
    infeasible: () => "It could never start, even on an idle fleet.",
    preemption: () => "Evicted to make room for other work.",
    cancel: () => "Stopped because it was cancelled.",
    dependency_failed({ failed_dependency: id, shard }) {
      const other =
        id === null ? "an action that it waited for" : html`<${Link} page="action" name=${id} shard=${shard} />`;
      return html`It was cancelled because ${other} did not succeed.`;
    },
  }),
);

export const explained = (reason, action) => CAUSES.get(reason)?.(action) ?? sentence(reason);

function evicted({ action, queue, right, guarantor }) {
  const taker = action === null ? "another tenant's action" : `${action} of queue ${queue}`;
  const guarantee = guarantor === null ? "under a guarantee" : `under the guarantee of ${guarantor}`;
  return `Evicted for ${taker}, ${right === "priority" ? "by higher priority" : guarantee}.`;
}

export function attemptReason({ failure, reason, eviction }, action) {
  const own = eviction && reason === "preemption" ? null : reason && explained(reason, action);
  return (
    [failure && `${sentence(failure)} failure`, own, eviction && evicted(eviction)].filter(Boolean).join(" · ") || null
  );
}
