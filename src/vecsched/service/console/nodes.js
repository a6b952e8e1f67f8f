// The page of one cluster's nodes. The address has the `cluster`, the label to group `by`, the filters and the open `node`.
import { here } from "./address.js";
import { path, query, shardInView, useLive, usePages } from "./api.js";
import { ClusterMeters, Outages, stateOf } from "./capacity.js";
import { Filters } from "./filters.js";
import { Holds, NodePanel } from "./node.js";
import { NodeMap } from "./node_map.js";
import { Badge, Card, Empty, Heading, Loaded, Pager, Table, toActions, withShard } from "./parts.js";
import { html, useEffect } from "./view.js";
import { counted, number, resources } from "./words.js";

const NODES_ON_A_PAGE = 3000;
const CLUSTERS_OFFERED = 24;
const ONLY = [
  ["", "All"],
  ["out_of_service", "Out of service"],
  ["idle", "Idle"],
  ["busy", "In use"],
  ["held", "Held"],
  ["external", "Used by others"],
  ["tainted", "Tainted"],
];

const GROUP = [
  ["Group", (each) => each.name],
  ["Nodes", (each) => number(each.count), "figure"],
  ["Each has", (each) => resources(each.resources)],
  [
    "Labels",
    (each) =>
      Object.entries(each.labels ?? {})
        .map((pair) => pair.join("="))
        .join(", ") || null,
  ],
  ["Taints", (each) => each.taints?.join(", ") || null],
];

function Summary({ cluster }) {
  const declared = cluster.nodes.filter((group) => group.count && !group.node_names?.length);
  return html`<${Card} title=${`Cluster ${cluster.name}`} aside=${html`<${Badge} state=${stateOf(cluster)} />`}>
    <${Outages} outages=${cluster.outages} />
    <div class="side-by-side"><${ClusterMeters} cluster=${cluster} /></div>
    ${cluster.placement !== "nodes" && declared.length > 0 && html`<${Table} columns=${GROUP} rows=${declared} />`}
  <//>`;
}

function Found({ found, cluster, given, by }) {
  const counts = Object.entries(found.states);
  return html`
    ${
      !found.tracked &&
      html`<p class="notice">
      This cluster is counted by totals, so vecsched does not know which node runs what.${" "}
      <a href=${toActions({ cluster, state: "running" })}>See what runs on the cluster</a>.
    </p>`
    }
    ${
      given.action &&
      html`<p>Only the nodes that <b>${given.action}</b> uses, or that are held for it. <a href=${here({ action: null })}>Show all</a></p>`
    }
    ${
      counts.length > 0 &&
      html`<p>
      <b>${counted(found.matching, "node")}</b> <span class="soft">
        ${found.matching === 1 ? "matches" : "match"}. The cluster has ${counts.map(([state, count]) => `${number(count)} ${state}`).join(", ")}.
      </span>
    </p>`
    }
    ${found.items.length > 0 && html`<${NodeMap} nodes=${found.items} by=${by} chosen=${given.node} />`}
    ${found.tracked && !counts.length && html`<${Empty}>This cluster has no nodes yet.<//>`}`;
}

function ClusterNodes({ name, given, me }) {
  const { only, search, action } = given;
  const [by, route] = [given.by || "rack", `${path("clusters", name)}/nodes`];
  const cluster = useLive(path("clusters", name));
  const nodes = usePages(route, NODES_ON_A_PAGE, { by, only, search, action });
  const fields = [
    { name: "by", title: "Group by", options: [...new Set(["rack", ...(nodes.data?.labels ?? [])])] },
    { name: "only", title: "Show", options: ONLY },
    { name: "search", title: "Name", placeholder: `of a node or a ${by}` },
  ];
  const { holds = [], hold_count } = nodes.data ?? {};
  return html`<div class="with-panel">
    <div class="stack">
      <${Loaded} live=${cluster}>${(data) => html`<${Summary} cluster=${data} />`}<//>
      <${Card} title="Map">
        <${Filters} fields=${fields} />
        <${Loaded} live=${nodes}>${(found) => html`<${Found} found=${found} cluster=${name} given=${given} by=${by} />`}<//>
        <${Pager} pages=${nodes} />
      <//>
      ${
        holds.length > 0 &&
        html`<${Card} title="Held for waiting actions">
        <${Holds} holds=${holds} />
        ${hold_count > holds.length && html`<p class="soft">And ${number(hold_count - holds.length)} more.</p>`}
      <//>`
      }
    </div>
    ${given.node && html`<${NodePanel} key=${given.node} route=${route} name=${given.node} me=${me} />`}
  </div>`;
}

export function NodesPage({ me, given }) {
  // The list is only for choosing, and is large on a large fleet, so it is asked for seldom.
  const clusters = useLive(`clusters${query({ limit: CLUSTERS_OFFERED })}`, given.cluster ? 30_000 : undefined);
  const { items = [], next } = clusters.data ?? {};
  const addressOf = ({ name, shard }) =>
    `#/nodes${query({ cluster: name, shard: shard ?? shardInView(), by: given.by })}`;
  const first = !given.cluster && items[0] && addressOf(items[0]);
  useEffect(() => {
    if (first) location.replace(first);
  }, [first]);
  const choice = (each) =>
    html`<a class="button" href=${addressOf(each)} aria-current=${each.name === given.cluster ? "true" : null}>${withShard(each)}</a>`;
  return html`
    <${Heading} title="Nodes" />
    ${
      (items.length > 1 || shardInView()) &&
      html`<nav class="row choices" aria-label="Clusters">
      ${items.map(choice)} ${(next || shardInView()) && html`<a href="#/fleet">All clusters</a>`}
    </nav>`
    }
    ${
      given.cluster
        ? html`<${ClusterNodes} key=${given.cluster} name=${given.cluster} given=${given} me=${me} />`
        : html`<${Loaded} live=${clusters}>${() => !first && html`<${Empty}>No clusters yet.<//>`}<//>`
    }`;
}
