// The tree of tenants and their queues. Every figure in it is the server's, and a tenant's covers its subtree.
import { AMOUNTS, budgetOf, Link, Meters, Table, toActions } from "./parts.js";
import { html } from "./view.js";
import { counted, number, resources } from "./words.js";

// Each shard has a tree of its own.
const idOf = (shard, name) => JSON.stringify([shard, name]);

// Returns the rows, depth first. With `top`, they are that tenant's subtree. A token may see only a part of the
// tree, so whatever has no parent in sight is a root.
export function rowsOf(tenants, queues, top) {
  const all = [
    ...tenants.map((each) => ({ ...each, isTenant: true })),
    ...queues.map((each) => ({ ...each, parent: each.tenant })),
  ];
  const children = new Map(tenants.map(({ shard, name }) => [idOf(shard, name), []]));
  const roots = [];
  for (const row of all) (children.get(idOf(row.shard, row.parent)) ?? roots).push(row);
  const walk = (depth) => (row) => [
    { ...row, depth },
    ...(row.isTenant ? children.get(idOf(row.shard, row.name)).flatMap(walk(depth + 1)) : []),
  ];
  return (top == null ? roots : all.filter(({ isTenant, name }) => isTenant && name === top)).flatMap(walk(0));
}

// Puts `used` or `borrowed` into words, or returns null if it is nothing. In `borrowed`, an amount that depends on
// the action is null.
export function inWords(amounts) {
  const models = Object.entries(amounts.accelerators).filter(([, count]) => count);
  const ofNoModel = amounts.gpus - models.reduce((sum, [, count]) => sum + count, 0);
  const parts = [
    ...models.map(([model, count]) => `${number(count)} ${model}`),
    ofNoModel > 0 && counted(ofNoModel, "GPU"),
    ...AMOUNTS.filter(({ key, field }) => key !== "gpu" && amounts[field]).map(
      ({ key, field, say }) => `${say(amounts[field])} ${key === "cpu" ? "CPU" : key}`,
    ),
    ...Object.entries(amounts.custom).map(([name, amount]) => amount && `${number(amount)} ${name}`),
  ];
  return parts.filter(Boolean).join(", ") || null;
}

function nameOf({ name, shard, depth, isTenant, weight }) {
  const link = html`<${Link} page=${isTenant ? "tenants" : "queue"} name=${name} shard=${shard} />`;
  return html`<div class="branch ${depth ? "child" : ""}" style=${{ "--depth": depth }}>
    ${isTenant ? html`<b>${link}</b>` : link}${" "}
    <span class="soft">${isTenant ? "tenant" : "queue"}${weight != null && weight !== 1 && ` · weight ${weight}`}</span>
  </div>`;
}

function use(row) {
  const limits = [
    { name: "Runs", used: row.runs, limit: row.max_runs },
    { name: "Actions", used: row.actions, limit: row.max_actions },
  ];
  const meters = [...budgetOf(row), ...limits].filter(({ limit, mark }) => limit != null || mark != null);
  const total = inWords(row.used);
  return total || meters.length ? html`<div>${total}</div><${Meters} meters=${meters} />` : null;
}

const waiting = ({ isTenant, name, shard, pending }) =>
  html`<a href=${toActions({ [isTenant ? "tenant" : "queue"]: name, state: "pending", shard })}>${number(pending)}</a>`;

const COLUMNS = [
  ["Name", nameOf],
  ["Guarantee", ({ guaranteed }) => guaranteed && resources(guaranteed)],
  ["Use", use, "wide"],
  ["Borrowed", ({ borrowed }) => inWords(borrowed)],
  ["Share", ({ share }) => (share == null ? null : `${number(100 * share, 1)}%`), "figure"],
  ["In flight", (row) => number(row.in_flight), "figure"],
  ["Waiting", waiting, "figure"],
];

export const Tree = ({ rows }) =>
  html`<${Table} columns=${COLUMNS} rows=${rows} id=${(row) => `${row.isTenant} ${row.name}`} />`;
