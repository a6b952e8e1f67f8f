// One node, beside the map: its use, what runs on it, and what is held there. Also the table of holds.
import { here } from "./address.js";
import { now, query, shardInView, useLive } from "./api.js";
import { amounts, RoomMeter } from "./capacity.js";
import { Drain } from "./drain.js";
import { isOut } from "./node_map.js";
import { AMOUNTS, Badge, Card, Facts, Link, Loaded, Table } from "./parts.js";
import { html, useEffect, useRef } from "./view.js";
import { counted, duration, number } from "./words.js";

const HIDDEN = html`<span class="soft">Another tenant's work</span>`;

function terms({ kind, binds_other_queues, backfill_until }) {
  if (kind === "nomination") return "It starts here once the work that was evicted for it has stopped.";
  const whom = binds_other_queues ? "Other work" : "Other work in its queue";
  const backfill = backfill_until > now() ? `, or end within ${duration(backfill_until - now())}` : "";
  return `${whom} must leave it enough room${backfill}.`;
}

const heldFor = ({ action }) => (action == null ? HIDDEN : html`<${Link} page="action" name=${action} />`);
const inQueue = ({ queue }) => queue && html`<${Link} page="queue" name=${queue} />`;

function nodesOf({ action, nodes }) {
  if (!nodes) return "By totals";
  const text = counted(nodes, "node");
  return action == null ? text : html`<a href=${here({ action, only: null, search: null, node: null })}>${text}</a>`;
}

const HOLD = [
  ["Held for", heldFor],
  ["Queue", inQueue],
  ["Kind", (each) => each.kind, "tight"],
  ["Where", nodesOf, "tight"],
  ["Meaning", terms, "wide"],
];

export const Holds = ({ holds }) =>
  html`<${Table} columns=${HOLD} rows=${holds} id=${(each) => holds.indexOf(each)} />`;

function Work({ work: { action, environment, queue, state, pods, used } }) {
  const toEnvironment = `#/environments${query({ name: environment, shard: shardInView() })}`;
  return html`<li>
    ${environment == null ? heldFor({ action }) : html`A replica of <a href=${toEnvironment}>${environment}</a>`}${" "}
    ${state && html`<${Badge} state=${state} />`}
    <div class="soft">${[amounts(used), pods > 1 && counted(pods, "pod"), queue && `queue ${queue}`].filter(Boolean).join(" · ")}</div>
  </li>`;
}

function meters(node) {
  return AMOUNTS.filter(({ field }) => node.room[field] || node.used?.[field]).map(({ name, field, say }) => {
    const [room, used, others] = [node.room[field], node.used?.[field] ?? 0, node.external?.[field] ?? 0];
    const left = Math.max(room - used - others, 0);
    const part = isOut(node) ? { out: left } : node.taints ? { tainted: left } : { free: left };
    const title = field === "gpus" && node.model ? `${node.model} GPUs` : name;
    return html`<${RoomMeter} name=${title} say=${say} room=${room} used=${used} others=${others} ...${part} />`;
  });
}

function Detail({ node, me }) {
  const { labels, work, work_count, holds, draining } = node.detail;
  const facts = [
    ["Has", !node.used && amounts(node.room)],
    ["Others use", !node.used && node.external && amounts(node.external)],
    [
      "Labels",
      Object.entries(labels)
        .map(([key, value]) => `${key}=${value}`)
        .join(", ") || null,
    ],
    ["Taints", node.taints?.join(", ")],
  ];
  return html`
    <div class="row">
      <span class="badge ${isOut(node) ? "bad" : "good"}">${node.state}</span>
      ${draining && !node.state.startsWith("drain") && html`<${Badge} state="drained" />`}
      ${isOut(node) && html`<span class="soft">It takes no new work.</span>`}
    </div>
    ${node.used && html`<div class="meters">${meters(node)}</div>`}
    <${Facts} facts=${facts} />
    <h3>What runs here</h3>
    ${
      work.length
        ? html`<ul class="work">${work.map((each) => html`<${Work} work=${each} />`)}</ul>`
        : html`<p class="soft">${node.used ? "None of vecsched's work." : "Not known, since this cluster is counted by totals."}</p>`
    }
    ${work_count > work.length && html`<p class="soft">And ${number(work_count - work.length)} more.</p>`}
    ${
      holds.length > 0 &&
      html`<h3>Held for</h3>
      <ul class="work">${holds.map((each) => html`<li>${heldFor(each)} · ${each.kind}<div class="soft">${terms(each)}</div></li>`)}</ul>`
    }
    ${draining != null && me.role === "admin" && html`<${Drain} name=${node.name} draining=${draining} />`}`;
}

// `route` is that of the cluster's nodes.
export function NodePanel({ route, name, me }) {
  const live = useLive(route + query({ node: name }));
  const panel = useRef();
  useEffect(() => panel.current.focus({ preventScroll: true }), []);
  function close(event) {
    if (event.type === "keydown" && (event.key !== "Escape" || event.target.closest("dialog"))) return;
    document.querySelector(".node[aria-current]")?.focus();
    location.hash = here({ node: null });
  }
  return html`<aside class="node-panel" ref=${panel} tabindex="-1" onKeyDown=${close}>
    <${Card} title=${`Node ${name}`} aside=${html`<button onClick=${close}>Close</button>`}>
      <${Loaded} live=${live}>${({ items: [node] }) =>
        node
          ? html`<${Detail} node=${node} me=${me} />`
          : html`<p class="notice">This cluster has no such node now.</p>`}<//>
    <//>
  </aside>`;
}
