// One queue: what it uses, what waits and why, and its settings.
import { call, path, useChange, useLive } from "./api.js";
import { Causes, reasonsOf } from "./causes.js";
import { ChangeButton, Confirm, Outcome } from "./change.js";
import { draftOf } from "./draft.js";
import { forgetEdits } from "./editing.js";
import { FIELDS } from "./fields.js";
import { QueueForm, Warnings } from "./form.js";
import { holders } from "./holders.js";
import {
  ago,
  Badge,
  budgetOf,
  Card,
  estimate,
  Facts,
  Heading,
  Link,
  Loaded,
  Meters,
  Problem,
  Reason,
  to,
  toActions,
  Wait,
} from "./parts.js";
import { inWords } from "./tree.js";
import { html } from "./view.js";
import { counted, duration, number } from "./words.js";

const DRAIN = { doing: "Draining…", refused: "Not drained", unknown: "It is not known whether the queue is draining" };
const RESUME = { doing: "Resuming…", refused: "Not resumed", unknown: "It is not known whether the queue was resumed" };
const DELETE = { doing: "Deleting…", refused: "Not deleted", unknown: "It is not known whether the queue was deleted" };

function Head({ queue: { head, name, tenant } }) {
  const facts = [
    ["Action", html`<${Link} page="action" name=${head.action} />`],
    ["Pods", number(head.pods)],
    ["At the head for", ago(head.since)],
    ["May start", head.wait && estimate(head.wait)],
    ["Room is held by", head.wait && holders(head.wait, name)],
    ["Also limited by", tenant && html`<a href=${to("tenants", tenant)}>tenant ${tenant}</a>`],
  ];
  return html`<div class="blocked"><${Card} title="Blocking head">
    ${head.wait && html`<${Wait} wait=${head.wait} />`}
    <${Facts} facts=${facts} />
  <//></div>`;
}

function Use({ queue }) {
  const counts = [
    { name: "Actions in flight", used: queue.in_flight, limit: queue.action_concurrency },
    { name: "Depth", used: queue.in_flight + queue.pending, limit: queue.depth },
  ];
  const facts = [
    ["Borrowed", inWords(queue.borrowed)],
    ["Tenant", queue.tenant !== null && html`<${Link} page="tenants" name=${queue.tenant} />`],
  ];
  return html`<${Card} title="Use"><${Meters} meters=${[...budgetOf(queue), ...counts]} /><${Facts} facts=${facts} /><//>`;
}

const Bars = ({ rows }) => {
  const most = Math.max(...rows.map(([, count]) => count), 1);
  return html`<table class="bars"><tbody>
    ${rows.map(
      ([name, count]) => html`<tr>
        <th scope="row">${name}</th>
        <td aria-hidden="true"><i style=${{ width: `${(100 * count) / most}%` }} /></td>
        <td class="figure">${number(count)}</td>
      </tr>`,
    )}
  </tbody></table>`;
};

function Waiting({ queue }) {
  const all = html`<a href=${toActions({ queue: queue.name, state: "pending" })}>${counted(queue.pending, "action")}</a>`;
  const rows = reasonsOf(queue).map(([reason, count]) => [html`<${Reason} reason=${reason} />`, count]);
  return html`<${Card} title="Waiting now" aside=${queue.pending > 0 && all}>
    ${queue.pending ? html`<${Bars} rows=${rows} />` : html`<p class="soft">Nothing waits.</p>`}
    <${Causes} queue=${queue} />
  <//>`;
}

function Histogram({ waits }) {
  const all = Object.values(waits);
  // The buckets below a second are shown as one.
  const upTo = (all[0]?.buckets ?? [])
    .map(([top], at) => [top, all.reduce((sum, each) => sum + each.buckets[at][1], 0)])
    .filter(([top]) => top === null || top >= 1);
  const rows = upTo.map(([top, count], at) => [
    top === null ? "longer" : `up to ${duration(top)}`,
    count - (upTo[at - 1]?.[1] ?? 0),
  ]);
  const last = rows.findLastIndex(([, count]) => count);
  const means = Object.entries(waits).filter(([reason]) => reason !== "new");
  return html`<${Card} title="Past waits">
    ${all.length ? html`<${Bars} rows=${rows.slice(0, Math.max(last + 1, 4))} />` : html`<p class="soft">Nothing has been placed since this server took the lead.</p>`}
    ${means.map(
      ([reason, { count, total_seconds }]) =>
        html`<div class="soft"><${Reason} reason=${reason} />: ${number(count)} waited, ${duration(total_seconds / count)} on average</div>`,
    )}
  <//>`;
}

function Settings({ queue }) {
  const draft = draftOf(queue);
  const facts = FIELDS.filter(({ key }) => draft[key]).map(({ key, title }) => [title, draft[key]]);
  const clusters = queue.clusters ? queue.clusters.join(", ") || "none" : "all";
  return html`<${Card} title="Settings"><${Facts} facts=${[["Clusters", clusters], ...facts]} /><//>`;
}

export function QueuePage({ me, given: { name = "" } }) {
  const route = path("queues", name);
  const live = useLive(route);
  const change = useChange();
  const [isAdmin, state] = [me.role === "admin", live.data?.state];
  const isActive = state === "active";

  function toggle() {
    change.run(() => call("PATCH", route, { draining: isActive }), isActive ? DRAIN : RESUME);
  }

  async function remove() {
    await change.run(async () => {
      await call("DELETE", route);
      forgetEdits(me, name);
      location.hash = to("queues");
    }, DELETE);
  }

  const isDone = change.words === DELETE ? live.error?.status === 404 : state && isActive === (change.words === RESUME);
  return html`
    <${Heading} title=${`Queue ${name}`}>
      ${state && html`<${Badge} state=${state} />`}
      ${
        state &&
        isAdmin &&
        html`<div class="row controls">
        <${ChangeButton} change=${change} onClick=${toggle}>${isActive ? "Drain" : "Resume"}<//>
        ${
          state === "drained" &&
          html`<${Confirm} change=${change} label="Delete" title="Delete the queue" yes="Delete it" onConfirm=${remove}>
          <p>Delete queue <b>${name}</b>? Its settings are lost, and tokens that are held to it lose it.</p>
        <//>`
        }
      </div>`
      }
    <//>
    <${Outcome} change=${change} isDone=${isDone} />
    <${Loaded} live=${live}>${(queue) => html`
      ${!isActive && html`<p class="notice">It runs what it has, and takes new actions only from runs in flight.</p>`}
      <${Warnings} warnings=${queue.warnings} />
      ${queue.head && html`<${Head} queue=${queue} />`}
      <div class="cards"><${Use} queue=${queue} /><${Waiting} queue=${queue} /><${Histogram} waits=${queue.waits} /></div>
      <div key="settings">${isAdmin ? html`<${QueueForm} me=${me} queue=${queue} />` : html`<${Settings} queue=${queue} />`}</div>`}<//>`;
}

// Behind a gateway the shard comes first, since it decides which clusters and tenants there are.
function NewQueue({ me, shard }) {
  const live = useLive(shard ? null : "me", 10_000);
  const choice = (each) => html`<a class="button" href=${to("new-queue", null, each)}>${each}</a>`;
  if (shard) return html`<${QueueForm} me=${me} />`;
  return html`<${Loaded} live=${live}>${({ shards = [], partial }) =>
    shards.length > 1 || partial
      ? html`<${Card} title="On which shard?"><div class="row">${shards.map(choice)}</div><//>`
      : html`<${QueueForm} me=${me} />`}<//>`;
}

export const NewQueuePage = ({ me, given: { shard } }) => html`
  <${Heading} title="New queue" />
  ${me.role === "admin" ? html`<${NewQueue} me=${me} shard=${shard} />` : html`<${Problem} error=${{ message: "only an admin may create a queue." }} />`}`;
