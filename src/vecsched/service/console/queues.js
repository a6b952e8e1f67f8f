// The list of queues.
import { usePages } from "./api.js";
import { Badge, Empty, Heading, Link, Loaded, Meters, Pager, Reason, Table, ago, budgetOf, toActions } from "./parts.js";
import { html } from "./view.js";
import { number } from "./words.js";

// Most first. The server counts the oldest thousand kinds of action, and any others are one entry.
export function reasonsOf({ waiting, pending }) {
  const entries = Object.entries(waiting).sort((a, b) => b[1] - a[1]);
  const rest = pending - entries.reduce((sum, [, count]) => sum + count, 0);
  return rest > 0 ? [...entries, ["not counted", rest]] : entries;
}

function usage(queue) {
  const meters = budgetOf(queue);
  const limited = meters.filter((each) => each.limit != null || each.mark != null);
  return meters.length ? html`<${Meters} meters=${limited.length ? limited : meters.slice(0, 1)} />` : null;
}

const COLUMNS = [
  [
    "Queue",
    (queue) => html`<b><${Link} page="queue" name=${queue.name} shard=${queue.shard} /></b> <${Badge} state=${queue.state} />
      <div class="soft">${queue.policy}${queue.order !== "oldest" && ` · ${queue.order}`} · priority ${queue.priority}</div>`,
  ],
  ["Use", usage, "wide"],
  ["In flight", (queue) => number(queue.in_flight), "figure"],
  [
    "Waiting",
    (queue) => html`<a href=${toActions({ queue: queue.name, state: "pending", shard: queue.shard })}>${number(queue.pending)}</a>`,
    "figure",
  ],
  [
    "Why",
    (queue) =>
      queue.pending
        ? reasonsOf(queue).map(([reason, count]) => html`<div><${Reason} reason=${reason} /> ${number(count)}</div>`)
        : null,
  ],
  [
    "Blocking head",
    ({ head, shard }) => head && html`<${Link} page="action" name=${head.action} shard=${shard} /><div class="soft">for ${ago(head.since)}</div>`,
  ],
];

export function QueuesPage({ me }) {
  const queues = usePages("queues", 50);
  return html`
    <${Heading} title="Queues">${me.role === "admin" && html`<a class="button primary" href="#/new-queue">New queue</a>`}<//>
    <${Loaded} live=${queues}>${({ items }) =>
      items.length
        ? html`<div class="card"><${Table} columns=${COLUMNS} rows=${items} /></div>`
        : html`<${Empty}>No queues${me.tenant && " of this tenant"} yet, so nothing can be submitted.<//>`}<//>
    <${Pager} pages=${queues} />`;
}
