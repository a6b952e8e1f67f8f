// The list of actions. Its filters are in the address, so that it can be linked to.
import { commandLine, ENDED, explained, UNFINISHED } from "./action_words.js";
import { here } from "./address.js";
import { usePages } from "./api.js";
import { Bulk } from "./bulk.js";
import { Filters } from "./filters.js";
import { ago, Badge, Empty, Heading, Link, Loaded, Pager, Reason, Table } from "./parts.js";
import { html, useEffect, useState } from "./view.js";
import { clock, size } from "./words.js";

const PAGE = 50;
const COMMAND_SHOWN = 200;
const ENDINGS = [
  ["", "any time"],
  ["15m", "last 15 minutes"],
  ["1h", "last hour"],
  ["1d", "last day"],
  ["7d", "last week"],
];

// The names are those of the API's selectors. A bulk change gets the same values as the list.
const SELECTORS = [
  { name: "search", title: "Id or command" },
  { name: "state", title: "State", options: [["", "any"], ...UNFINISHED, ...ENDED] },
  { name: "ended_since", title: "Ended", options: ENDINGS },
  { name: "queue", title: "Queue" },
  { name: "tenant", title: "Tenant" },
  { name: "owner", title: "Owner" },
  { name: "run", title: "Run" },
  { name: "cluster", title: "Cluster" },
  { name: "worker", title: "Worker" },
];
const ORDER = {
  name: "order",
  title: "Order",
  options: [
    ["", "newest first"],
    ["oldest", "oldest first"],
  ],
};

function Named({ action }) {
  const runs = (commandLine(action) ?? action.workload)?.slice(0, COMMAND_SHOWN);
  return html`<${Link} page="action" name=${action.id} shard=${action.shard} />${runs && html`<code class="runs" title=${runs}>${runs}</code>`}`;
}

function why(action) {
  const { wait, reason } = action;
  return wait ? html`<${Reason} reason=${wait.reason} />: ${wait.message}` : reason && explained(reason, action);
}

const COLUMNS = [
  ["Action", (each) => html`<${Named} action=${each} />`, "named"],
  ["State", (each) => html`<${Badge} state=${each.state} />`],
  ["Queue", (each) => html`<${Link} page="queue" name=${each.queue} shard=${each.shard} />`],
  ["Owner", ({ owner }) => owner && html`<a href=${here({ owner })}>${owner}</a>`],
  ["Needs", (each) => (each.environment ? "a warm replica" : size(each.total)), "tight"],
  ["Cluster", (each) => each.cluster ?? (each.ended_at && each.attempts.at(-1)?.cluster)],
  ["Age", (each) => html`<span title=${clock(each.submitted_at)}>${ago(each.submitted_at)}</span>`, "figure"],
  ["Ended", ({ ended_at: at }) => at && html`<span title=${clock(at)}>${ago(at)} ago</span>`, "figure"],
  ["Why", why, "reasons"],
];

// The server ends a page early when its time is over. This says so, and goes on to the next page that has a match.
function Further({ pages: { data, forward } }) {
  const [isSeeking, setSeeking] = useState(false);
  useEffect(() => {
    if (!isSeeking || !data) return;
    if (forward && !data.items.length) forward();
    else setSeeking(false);
  }, [data]);
  function seek() {
    setSeeking(true);
    forward();
  }
  if (isSeeking) return html`<p class="notice" aria-live="polite">Searching further…</p>`;
  if (!forward || data.items.length === PAGE) return null;
  return html`<p class="notice row" aria-live="polite">
    Only a part of the actions has been searched, so more may match. <button onClick=${seek}>Search further</button>
  </p>`;
}

// `fixed` has the selectors that the page sets, which get no field.
export function ActionList({ me, given, fixed = {} }) {
  const chosen = SELECTORS.map(({ name }) => [
    name,
    fixed[name] ?? (name === "state" ? given.state?.toLowerCase() : given[name]),
  ]);
  const selectors = Object.fromEntries(chosen.filter(([, value]) => value));
  const actions = usePages("actions", PAGE, { ...selectors, order: given.order });
  const isFiltered = Object.keys(selectors).length > 0;
  const nothing =
    actions.page > 1
      ? "No more actions match."
      : isFiltered
        ? "No action matches."
        : html`No actions yet.${me.role !== "read" && html` Try <code>vecsched submit -- echo hello</code>`}`;
  const hasActions = Boolean(actions.data?.items.length || actions.forward || actions.back);
  return html`
    <div class="selectors"><${Filters} fields=${[...SELECTORS.filter(({ name }) => !fixed[name]), ORDER]} /></div>
    ${me.role !== "read" && html`<${Bulk} selectors=${selectors} hasActions=${hasActions} />`}
    ${!actions.error && html`<${Further} key=${JSON.stringify(selectors)} pages=${actions} />`}
    <${Loaded} live=${actions}>${({ items }) =>
      items.length
        ? html`<div class="card actions"><${Table} columns=${COLUMNS} rows=${items} id=${(each) => each.id + each.submitted_at} /></div>`
        : !actions.forward && html`<${Empty}>${nothing}<//>`}<//>
    <${Pager} pages=${actions} />`;
}

export function ActionsPage({ me, given }) {
  // Links that were made for an earlier release search by `prefix`.
  useEffect(() => {
    if (given.prefix) location.replace(here({ prefix: null, search: given.prefix }));
  }, [given.prefix]);
  return html`<${Heading} title="Actions" /><${ActionList} me=${me} given=${given} />`;
}
