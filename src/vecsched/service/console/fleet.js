// The clusters, and their workers.
import { query, shardInView, usePages } from "./api.js";
import { ClusterMeters, Outages, split, stateOf, sum } from "./capacity.js";
import { Drain } from "./drain.js";
import { Badge, Card, Empty, Facts, Heading, Loaded, Pager, Table, toActions, withShard } from "./parts.js";
import { html } from "./view.js";
import { counted, number, resources, sentence } from "./words.js";

const toNodes = (cluster, shard, more) => `#/nodes${query({ cluster, shard: shard ?? shardInView(), ...more })}`;

function Cluster({ cluster }) {
  const { name, shard, outages } = cluster;
  const isTracked = cluster.placement === "nodes";
  const prices = Object.entries(cluster.prices ?? {}).map(([what, price]) => `${what} ${number(price, 6)}`);
  const facts = [
    [
      "In flight",
      html`<a href=${toActions({ cluster: name, state: "running", ...(shard && { shard }) })}>${number(cluster.in_flight)}</a>`,
    ],
    ["Workers", number(cluster.workers)],
    [
      "Nodes",
      cluster.nodes.length
        ? html`<a href=${toNodes(name, shard)}>${number(sum(cluster.nodes, (group) => group.count))}</a>`
        : null,
    ],
    ["Taints", [...new Set(cluster.nodes.flatMap((group) => group.taints ?? []))].join(", ") || null],
    ["Idle nodes", isTracked && number(cluster.workers ? cluster.idle_nodes : 0)],
    [
      "Fragmented",
      isTracked &&
        html`<span title="Free, on nodes that are partly used">${counted(cluster.workers ? cluster.fragmentation : 0, "GPU")}</span>`,
    ],
    [
      "Admitted to unknown room",
      (!cluster.room || cluster.unknown_admissions > 0) && number(cluster.unknown_admissions),
    ],
    ["Prices by the hour", prices.join(", ") || null],
  ];
  return html`<${Card} title=${withShard(cluster)} aside=${html`<${Badge} state=${stateOf(cluster)} />`}>
    ${cluster.problem && html`<p class="notice bad">${sentence(cluster.problem)}</p>`}
    <${Outages} outages=${outages}>
      ${outages.some((each) => each.names.length) && html`<a href=${toNodes(name, shard, { only: "out_of_service" })}>Show them</a>`}
    <//>
    ${!cluster.room && html`<p class="notice">Its capacity is unknown, so it is open to any demand.</p>`}
    <${ClusterMeters} cluster=${cluster} />
    <${Facts} facts=${facts} />
  <//>`;
}

function Totals({ clusters }) {
  const gpus = clusters.filter((each) => each.room).map((each) => split(each, (amounts) => amounts.gpus));
  const total = (part) => sum(gpus, (each) => each[part]);
  const [inService, used] = [total("room") - total("out"), total("used") + total("others")];
  const out = sum(clusters, (cluster) => sum(cluster.outages, (each) => each.gpus));
  const facts = [
    ["GPUs in use", total("room") > 0 && `${number(used)} of ${number(inService)}`],
    ["GPU utilization", inService > 0 && `${number((100 * used) / inService)}%`],
    ["GPUs free", total("room") > 0 && number(total("free"))],
    ["GPUs out of service", out > 0 && html`<span class="error">${number(out)}</span>`],
    ["Actions in flight", number(sum(clusters, (each) => each.in_flight))],
    [
      "Clusters taking work",
      `${sum(clusters, (each) => each.state === "healthy" && each.workers > 0)} of ${clusters.length}`,
    ],
  ];
  return html`<div class="tiles"><${Facts} facts=${facts} /></div>`;
}

function WorkerState({ worker: { state, draining } }) {
  return html`<${Badge} state=${state} /> ${draining && !state.startsWith("drain") && html`<${Badge} state="drained" />`}`;
}

const isCluster = (worker) => worker.executor === "kubernetes";

const WORKER = [
  [
    "Worker",
    (each) =>
      html`<a href=${toNodes(each.cluster, each.shard, isCluster(each) || { node: each.name })}>${each.name}</a>`,
  ],
  ["State", (each) => html`<${WorkerState} worker=${each} />`],
  ["Cluster", (each) => each.cluster],
  ["Executor", (each) => each.executor],
  ["Offers", (each) => (isCluster(each) ? "its cluster's nodes" : resources(each.resources))],
  ["In flight", (each) => number(each.in_flight), "figure"],
];
const CHANGE = ["Change", ({ name, draining }) => html`<${Drain} name=${name} draining=${draining} />`];

function Workers({ me }) {
  const workers = usePages("workers", 15);
  if (!workers.error && !workers.data?.items.length && !workers.back) return null;
  return html`<${Card} title="Workers">
    <${Loaded} live=${{ ...workers, data: workers.data && { items: workers.data.items } }}>
      ${({ items }) => html`<${Table} columns=${me.role === "admin" ? [...WORKER, CHANGE] : WORKER} rows=${items} />`}
    <//>
    <${Pager} pages=${workers} />
  <//>`;
}

export function FleetPage({ me }) {
  const clusters = usePages("clusters", 24);
  return html`
    <${Heading} title="Fleet" />
    <${Loaded} live=${clusters}>${({ items }) =>
      items.length
        ? html`${!clusters.back && !clusters.forward && html`<${Totals} clusters=${items} />`}
            <div class="cards">${items.map((each) => html`<${Cluster} key=${withShard(each)} cluster=${each} />`)}</div>`
        : html`<${Empty}>No clusters yet. A worker adds its own: <code>vecsched worker --cluster NAME</code><//>`}<//>
    <${Pager} pages=${clusters} />
    ${!me.tenant && !me.queues && html`<${Workers} me=${me} />`}`;
}
