// The clusters, and their workers.
import { usePages } from "./api.js";
import { AMOUNTS, Badge, Card, Empty, Facts, Heading, Loaded, Meters, Pager, Table, own, withShard } from "./parts.js";
import { html } from "./view.js";
import { counted, number, resources, sentence } from "./words.js";

const stateOf = (cluster) => (cluster.state === "healthy" && !cluster.workers ? "no worker" : cluster.state);

function metersOf({ room, used, external }) {
  const named = (part, title) =>
    Object.keys({ ...room?.[part], ...used[part] }).map((name) => ({
      name: title(name),
      used: own(used[part], name) ?? 0,
      others: own(external[part], name) ?? 0,
      limit: room && (own(room[part], name) ?? 0),
    }));
  const plain = AMOUNTS.slice(1).map(({ name, field, say }) => ({
    name,
    say,
    used: used[field],
    others: external[field],
    limit: room?.[field],
  }));
  return [...named("accelerators", (model) => `${model} GPUs`), ...plain, ...named("custom", String)]
    .filter((each) => each.used || each.limit)
    .map((each) => ({ ...each, unlimited: room ? "not tracked" : "of unknown room" }));
}

function Cluster({ cluster }) {
  const isTracked = cluster.placement === "nodes";
  const nodes = cluster.nodes.reduce((sum, group) => sum + group.count, 0);
  const facts = [
    ["In flight", number(cluster.in_flight)],
    ["Workers", number(cluster.workers)],
    ["Nodes", cluster.nodes.length ? number(nodes) : null],
    ["Taints", [...new Set(cluster.nodes.flatMap((group) => group.taints ?? []))].join(", ") || null],
    ["Idle nodes", isTracked && number(cluster.idle_nodes)],
    ["Fragmented", isTracked && html`<span title="Free, on nodes that are partly used">${counted(cluster.fragmentation, "GPU")}</span>`],
    ["Admitted to unknown room", (!cluster.room || cluster.unknown_admissions > 0) && number(cluster.unknown_admissions)],
  ];
  return html`<${Card} title=${withShard(cluster)} aside=${html`<${Badge} state=${stateOf(cluster)} />`}>
    ${cluster.problem && html`<p class="notice bad">${sentence(cluster.problem)}</p>`}
    ${!cluster.room && html`<p class="notice">Its capacity is unknown, so it is open to any demand.</p>`}
    <${Meters} meters=${metersOf(cluster)} />
    <${Facts} facts=${facts} />
    ${Object.entries(cluster.out_of_service).map(
      ([fault, names]) =>
        html`<p class="soft">
          ${counted(names.length, "node")} ${fault}: ${names.slice(0, 3).join(", ")}${names.length > 3 && ", …"}
        </p>`,
    )}
  <//>`;
}

function Totals({ clusters }) {
  const sum = (of) => clusters.reduce((total, each) => total + of(each), 0);
  const [used, room] = [sum((each) => (each.room ? each.used.gpus : 0)), sum((each) => each.room?.gpus ?? 0)];
  const facts = [
    ["GPUs in use", room > 0 && `${number(used)} of ${number(room)}`],
    ["GPU utilization", room > 0 && `${number((100 * used) / room)}%`],
    ["Actions in flight", number(sum((each) => each.in_flight))],
    ["Clusters taking work", `${sum((each) => stateOf(each) === "healthy")} of ${clusters.length}`],
  ];
  return html`<div class="tiles"><${Facts} facts=${facts} /></div>`;
}

const WORKER = [
  ["Worker", (each) => each.name],
  ["State", (each) => html`<${Badge} state=${each.state} />`],
  ["Cluster", (each) => each.cluster],
  ["Executor", (each) => each.executor],
  ["Offers", (each) => (each.executor === "kubernetes" ? "its cluster's nodes" : resources(each.resources))],
  ["In flight", (each) => number(each.in_flight), "figure"],
];

export function FleetPage({ me }) {
  const clusters = usePages("clusters", 24);
  const workers = usePages(me.tenant ? null : "workers", 15);
  return html`
    <${Heading} title="Fleet" />
    <${Loaded} live=${clusters}>${({ items }) =>
      items.length
        ? html`${!clusters.back && !clusters.forward && html`<${Totals} clusters=${items} />`}
            <div class="cards">${items.map((each) => html`<${Cluster} key=${withShard(each)} cluster=${each} />`)}</div>`
        : html`<${Empty}>No clusters yet. A worker adds its own: <code>vecsched worker --cluster NAME</code><//>`}<//>
    <${Pager} pages=${clusters} />
    ${workers.data?.items.length > 0 &&
    html`<${Card} title="Workers">
      <${Table} columns=${WORKER} rows=${workers.data.items} />
      <${Pager} pages=${workers} />
    <//>`}`;
}
