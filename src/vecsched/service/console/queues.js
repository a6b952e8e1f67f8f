// The list of queues. The server searches and sorts it.
import { usePages } from "./api.js";
import { Causes, reasonsOf } from "./causes.js";
import { Filters } from "./filters.js";
import {
  ago,
  Badge,
  budgetOf,
  Empty,
  Heading,
  Link,
  Loaded,
  Meters,
  Pager,
  Reason,
  Table,
  to,
  toActions,
} from "./parts.js";
import { inWords } from "./tree.js";
import { html } from "./view.js";
import { number } from "./words.js";

const FILTERS = [
  { name: "search", title: "Name contains" },
  { name: "blocked", title: "Blocked only", type: "checkbox" },
];

function usage(queue) {
  const meters = budgetOf(queue);
  const limited = meters.filter((each) => each.limit != null || each.mark != null);
  if (!meters.length) return null;
  // All the use of a queue without a guarantee is borrowed, which is not worth a line.
  const borrowed = queue.guaranteed && inWords(queue.borrowed);
  return html`
    <${Meters} meters=${limited.length ? limited : meters.slice(0, 1)} />
    ${borrowed && html`<div class="soft">Borrows ${borrowed}</div>`}`;
}

const why = (queue) => html`
  ${reasonsOf(queue).map(([reason, count]) => html`<div><${Reason} reason=${reason} /> ${number(count)}</div>`)}
  <${Causes} queue=${queue} />`;

const blockingHead = ({ head, shard }) => html`
  <${Link} page="action" name=${head.action} shard=${shard} /> <span class="soft">for ${ago(head.since)}</span>
  <div class="cause">${head.wait?.message}</div>`;

const COLUMNS = [
  [
    "Queue",
    (
      queue,
    ) => html`<b><${Link} page="queue" name=${queue.name} shard=${queue.shard} /></b> <${Badge} state=${queue.state} />
      <div class="soft">${queue.policy}${queue.order !== "oldest" && ` · ${queue.order}`}</div>`,
    null,
    "name",
  ],
  ["Priority", (queue) => queue.priority, "figure", "priority"],
  ["Use", usage, "use", "gpus"],
  ["In flight", (queue) => number(queue.in_flight), "figure", "in_flight"],
  [
    "Waiting",
    (queue) =>
      html`<a href=${toActions({ queue: queue.name, state: "pending", shard: queue.shard })}>${number(queue.pending)}</a>`,
    "figure",
    "pending",
  ],
  ["Why", (queue) => (queue.pending ? why(queue) : null), "prose"],
  ["Blocking head", (queue) => queue.head && blockingHead(queue), "prose", "head_since"],
];

export function QueuesPage({ me, given: { search, blocked, sort } }) {
  const queues = usePages("queues", 50, { search, blocked, sort });
  const none =
    search || blocked
      ? "No queue matches."
      : `No queues${me.tenant ? " of this tenant" : ""} yet, so nothing can be submitted.`;
  return html`
    <${Heading} title="Queues">${me.role === "admin" && html`<a class="button primary" href=${to("new-queue")}>New queue</a>`}<//>
    <${Filters} fields=${FILTERS} />
    <${Loaded} live=${queues}>${({ items }) =>
      items.length
        ? html`<div class="card queues"><${Table} columns=${COLUMNS} rows=${items} sort=${sort ?? "name"} /></div>`
        : html`<${Empty}>${none}<//>`}<//>
    <${Pager} pages=${queues} />`;
}
