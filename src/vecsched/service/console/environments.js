// Warm environments: the list and, with a `name` in the address, one with its replicas.
import { call, path, query, shardInView, useChange, useLive, usePages } from "./api.js";
import { Confirm, Outcome } from "./change.js";
import { Filters } from "./filters.js";
import { ago, Badge, Card, Empty, Facts, Heading, Link, Loaded, Pager, Table } from "./parts.js";
import { html } from "./view.js";
import { counted, duration, number, resources } from "./words.js";

const range = ([least, most]) => (least === most ? number(most) : `${number(least)} to ${number(most)}`);
const open = ({ pool }) => pool.filter((each) => each.state !== "stopping");
const seats = (each) => `${number(each.in_flight)} of ${number(open(each).length * each.concurrency)}`;

const size = ({ demand }) =>
  demand.pod_sets.map((pods) => `${pods.count > 1 ? `${pods.count} × ` : ""}${resources(pods.resources)}`).join(" + ");

// An environment has been idle for as long as the replica that ran something last.
function idleFor(environment) {
  const times = open(environment).map((each) => each.idle_since);
  return times.length && !times.includes(null) ? ago(Math.max(...times)) : null;
}

function stateOf({ pool, in_flight }) {
  if (!pool.length) return "cold";
  if (!pool.some((each) => each.state === "running")) return open({ pool }).length ? "starting" : "stopping";
  return in_flight ? "running" : "idle";
}

const ENVIRONMENT = [
  ["Environment", (each) => html`<${Link} page="environments" name=${each.name} shard=${each.shard} />`],
  ["State", (each) => html`<${Badge} state=${stateOf(each)} />`],
  ["Queue", (each) => html`<${Link} page="queue" name=${each.queue} shard=${each.shard} />`],
  ["Owner", (each) => each.owner],
  ["Each replica", size],
  [
    "Replicas",
    (each) => html`${number(each.pool.length)} <span class="soft">(${range(each.replicas)})</span>`,
    "figure",
  ],
  ["In flight", seats, "figure"],
  ["Pending", (each) => number(each.pending), "figure"],
  ["Idle for", idleFor, "figure"],
];

function List({ given }) {
  const pages = usePages("environments", 50, { queue: given.queue });
  const none = given.queue
    ? "This queue has no environments."
    : html`No warm environments yet. To make one: <code>vecsched create environment NAME</code>`;
  return html`
    <${Heading} title="Environments" />
    <${Filters} fields=${[{ name: "queue", title: "Queue" }]} />
    <${Loaded} live=${pages}>${({ items }) =>
      items.length
        ? html`<div class="card"><${Table} columns=${ENVIRONMENT} rows=${items} /></div>`
        : html`<${Empty}>${none}<//>`}<//>
    <${Pager} pages=${pages} />`;
}

function actionsIn({ actions, in_flight }) {
  const links = actions.map((name, index) => html`${index > 0 && ", "}<${Link} page="action" name=${name} />`);
  return in_flight
    ? html`${links}${in_flight > actions.length && ` and ${number(in_flight - actions.length)} more`}`
    : null;
}

function replicaColumns({ concurrency, workload }) {
  // A manifest's replica is run by the worker of a whole cluster, which is not a node.
  const toNode = ({ cluster, worker }) =>
    `#/nodes${query({ cluster, node: workload ? null : worker, shard: shardInView() })}`;
  return [
    ["Replica", (each) => each.number],
    ["State", (each) => html`<${Badge} state=${each.state} />`],
    ["Cluster", (each) => each.cluster],
    ["Worker", (each) => html`<a href=${toNode(each)}>${each.worker}</a>`],
    ["Age", (each) => ago(each.placed_at), "figure"],
    ["Idle for", (each) => each.idle_since && ago(each.idle_since), "figure"],
    ["In flight", (each) => `${number(each.in_flight)} of ${number(concurrency)}`, "figure"],
    ["Runs", actionsIn, "wide"],
  ];
}

function Details({ environment: each }) {
  const { pool, last_failure: failure } = each;
  const facts = [
    ["State", html`<${Badge} state=${stateOf(each)} />`],
    ["Queue", html`<${Link} page="queue" name=${each.queue} />`],
    ["Owner", each.owner],
    ["In flight", seats(each)],
    ["Pending", number(each.pending)],
    ["Idle for", idleFor(each)],
    ["Each replica", size(each)],
    ["Replicas on a cluster", range(each.replicas)],
    ["Released when idle for", `${duration(each.idle_ttl)}, ${each.shrink ? "replica by replica" : "all at once"}`],
    ["Image", each.image],
    ["Workload", each.workload],
  ];
  return html`
    <${Card} title="Summary">
      <${Facts} facts=${facts} />
      ${each.command && html`<pre class="command" tabindex="0" aria-label="Command">${each.command.join(" ")}</pre>`}
    <//>
    <${Card} title="Replicas">
      ${
        pool.length
          ? html`<${Table} columns=${replicaColumns(each)} rows=${pool} id=${(row) => `${row.cluster} ${row.number}`} />`
          : html`<p class="soft">None is up. They start with its next action.</p>`
      }
    <//>
    ${
      failure &&
      html`<${Card} title="Last failed replica">
      <p>On ${failure.worker}, ${ago(failure.ended_at)} ago: ${failure.reason ?? `exit code ${failure.exit_code}`}</p>
      ${failure.output && html`<pre class="log" tabindex="0" aria-label="Its output">${failure.output}</pre>`}
    <//>`
    }`;
}

function Delete({ environment: { name, pool, pending, in_flight }, change }) {
  const words = { doing: "Deleting…", refused: "Not deleted", unknown: "It is not known whether it was deleted" };
  async function remove() {
    const at = location.hash;
    const outcome = await change.run(() => call("DELETE", path("environments", name)), words);
    if ("answer" in outcome && location.hash === at) location.hash = "#/environments";
  }
  const unfinished = pending + in_flight;
  return html`<${Confirm} change=${change} label="Delete" title=${`Delete ${name}`} yes="Delete it" onConfirm=${remove}>
    <p>Delete environment <b>${name}</b>? ${pool.length > 0 && `That stops its ${counted(pool.length, "replica")}.`}</p>
    ${unfinished > 0 && html`<p class="notice">It has ${counted(unfinished, "unfinished action")}, which must end first.</p>`}
  <//>`;
}

function Environment({ name, me }) {
  const [live, change] = [useLive(path("environments", name)), useChange()];
  const mayDelete = live.data && me.role !== "read" && (!me.own_only || live.data.owner === me.name);
  return html`
    <${Heading} title=${`Environment ${name}`}>${mayDelete && html`<${Delete} environment=${live.data} change=${change} />`}<//>
    <${Outcome} change=${change} isDone=${live.error?.status === 404} />
    <${Loaded} live=${live}>${(data) => html`<${Details} environment=${data} />`}<//>`;
}

export const EnvironmentsPage = ({ me, given }) =>
  given.name ? html`<${Environment} name=${given.name} me=${me} />` : html`<${List} given=${given} />`;
