// Why a queue's actions wait: the counts by reason, and a message with the numbers.
import { Link } from "./parts.js";
import { html } from "./view.js";

// Most first. The server counts the oldest thousand kinds of action, and any others are one entry.
export function reasonsOf({ waiting, pending }) {
  const entries = Object.entries(waiting).sort((a, b) => b[1] - a[1]);
  const rest = pending - entries.reduce((sum, [, count]) => sum + count, 0);
  return rest > 0 ? [...entries, ["not counted", rest]] : entries;
}

// An action that could not start on the fleet as it is has no part in the head's message, so it gets its own.
export const Causes = ({ queue: { causes = [], shard } }) =>
  causes.map(
    ({ action, message }) =>
      html`<div class="cause"><${Link} page="action" name=${action} shard=${shard} />: ${message}</div>`,
  );
