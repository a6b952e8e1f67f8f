// Runs, with their progress by state, and one run with its actions. An array is a run.
import { ENDED } from "./action_words.js";
import { ActionList } from "./actions.js";
import { path, query, shardInView, useLive, usePages } from "./api.js";
import { Filters } from "./filters.js";
import { Card, Empty, Facts, Heading, Link, Loaded, Pager, Table } from "./parts.js";
import { html } from "./view.js";
import { counted, number } from "./words.js";

const STATES = ["succeeded", "failed", "timed_out", "cancelled", "stopping", "running", "assigned", "pending"];

// A bar, and for each state a count that leads to those actions.
function Progress({ run: { name, states, actions } }) {
  if (!actions) return html`<span class="soft">No actions yet.</span>`;
  const present = STATES.filter((state) => states[state]);
  const count = (state) =>
    html`<a key=${state} href=${`#/run${query({ name, shard: shardInView(), state })}`}>
      <i class=${state} />${number(states[state])} ${state}
    </a>`;
  return html`<div class="progress">
    <div class="states" aria-hidden="true">
      ${present.map((state) => html`<i key=${state} class=${state} style=${{ flexGrow: states[state] }} />`)}
    </div>
    <div class="counts">${present.map(count)}</div>
  </div>`;
}

const ended = ({ states, actions }) =>
  `${number(ENDED.reduce((sum, state) => sum + (states[state] ?? 0), 0))} of ${number(actions)}`;

function queuesOf({ queue, queues, shard }) {
  const names = [...new Set([queue, ...queues].filter(Boolean))];
  return names.map(
    (name, place) => html`${place > 0 && ", "}<${Link} page="queue" name=${name} shard=${shard ?? undefined} />`,
  );
}

const COLUMNS = [
  ["Run", (each) => html`<${Link} page="run" name=${each.name} />`],
  ["Queues", queuesOf],
  ["Ended", ended, "figure"],
  ["Progress", (each) => html`<${Progress} run=${each} />`, "half"],
];

export function RunsPage({ me, given: { queue } }) {
  const runs = usePages("runs", 50, { queue });
  const nothing = queue
    ? "This queue has no runs."
    : html`No runs yet.${me.role !== "read" && html` Try <code>vecsched submit --array 0-9 -- echo hello</code>`}`;
  return html`
    <${Heading} title="Runs" />
    <${Filters} fields=${[{ name: "queue", title: "Queue" }]} />
    <${Loaded} live=${runs}>${({ items }) =>
      items.length
        ? html`<div class="card"><${Table} columns=${COLUMNS} rows=${items} /></div>`
        : html`<${Empty}>${nothing}<//>`}<//>
    <${Pager} pages=${runs} />`;
}

function Summary({ run }) {
  const facts = [
    ["Ended", ended(run)],
    ["Queues", queuesOf(run)],
    ["Owner", run.owner],
    ["Open", run.open && `yes, with ${run.queue} as its default queue`],
    ["Shards", run.shards?.join(", ")],
  ];
  return html`<${Card} title="Progress" aside=${html`<span class="soft">${counted(run.actions, "action")}</span>`}>
    <${Progress} run=${run} /><${Facts} facts=${facts} />
  <//>`;
}

export function RunPage({ me, given }) {
  const live = useLive(path("runs", given.name));
  return html`
    <${Heading} title=${`Run ${given.name}`} />
    <${Loaded} live=${live}>${(run) => html`<${Summary} run=${run} />`}<//>
    ${live.error?.status !== 404 && html`<${ActionList} key="actions" me=${me} given=${given} fixed=${{ run: given.name }} />`}`;
}
