// A link to the work that has what a waiting action lacks.
import { toActions } from "./parts.js";
import { html } from "./view.js";

const OF_THE_FLEET = ["cluster_capacity", "fragmented", "worker_slots"];

// `wait` is as the API gives it. Its `tenant` is the one whose quota is short, if that is not the queue's own.
export function holders({ reason, tenant }, queue) {
  const link = (filters, text) => html`<a href=${toActions({ ...filters, state: "running" })}>${text}</a>`;
  if (tenant != null) return link({ tenant }, `the running actions of tenant ${tenant}`);
  if (OF_THE_FLEET.includes(reason)) return link({}, "running actions");
  return (
    (reason === "queue_resources" || reason.endsWith("_concurrency")) && link({ queue }, "its queue's running actions")
  );
}
