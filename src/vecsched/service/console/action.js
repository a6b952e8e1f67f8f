// One action: why it waits, what it comes after, its attempts and its log.
import { useControls } from "./action_controls.js";
import { attemptReason, commandLine, explained } from "./action_words.js";
import { now, path, useLive } from "./api.js";
import { holders } from "./holders.js";
import { Log } from "./log.js";
import { ago, Badge, Card, estimate, Facts, Heading, Link, Loaded, Table, toActions, Wait } from "./parts.js";
import { html } from "./view.js";
import { clock, cost, counted, duration, number, resources } from "./words.js";

const PREREQUISITES_SHOWN = 20;

const attemptColumns = (action) =>
  [
    ["Attempt", (each) => each.attempt],
    ["Outcome", (each) => html`<${Badge} state=${each.outcome ?? (each.started_at ? "running" : "assigned")} />`],
    [
      "Where",
      ({ cluster, workers }) => `${cluster}: ${workers.slice(0, 3).join(", ")}${workers.length > 3 ? ", …" : ""}`,
    ],
    ["Placed", (each) => clock(each.placed_at)],
    ["Lasted", (each) => duration((each.ended_at ?? now()) - each.placed_at), "figure"],
    action.cost !== null && ["Cost", (each) => cost(each.cost), "figure"],
    ["Exit code", (each) => each.exit_code, "figure"],
    ["Reason", (each) => attemptReason(each, action), "wide"],
  ].filter(Boolean);

function Waiting({ action: { wait, waiting_since, queue } }) {
  const facts = [
    ["Waiting for", ago(waiting_since ?? wait.since)],
    ["Blocked by", wait.blocked_by != null && html`<${Link} page="action" name=${wait.blocked_by} />`],
    ["May start", estimate(wait)],
    ["Room is held by", holders(wait, queue)],
    ["In queue", html`<${Link} page="queue" name=${queue} />`],
  ];
  return html`<div class="blocked"><${Card} title="Why it waits"><${Wait} wait=${wait} /><${Facts} facts=${facts} /><//></div>`;
}

function constraintsOf(pods) {
  const labels = Object.entries(pods.selector).map(([key, value]) => `${key}=${value}`);
  return [
    labels.length && `on nodes with ${labels.join(" and ")}`,
    pods.tolerates && `tolerating ${pods.tolerates.join(" and ")}`,
    pods.spread_by &&
      (pods.spread_limit ? `at most ${pods.spread_limit} on each ${pods.spread_by}` : `spread by ${pods.spread_by}`),
    pods.within && `within one ${pods.within}`,
  ]
    .filter(Boolean)
    .map((text) => `, ${text}`);
}

// Those that have not succeeded come first, since they are why it waits.
function Prerequisites({ states }) {
  const all = Object.entries(states);
  const met = all.filter(([, state]) => state === "succeeded");
  const shown = [...all.filter(([, state]) => state !== "succeeded"), ...met].slice(0, PREREQUISITES_SHOWN);
  const item = ([id, state]) =>
    state === null
      ? html`<li key=${id}>${id} <span class="soft">is no longer kept</span></li>`
      : html`<li key=${id}><${Link} page="action" name=${id} /> <${Badge} state=${state} /></li>`;
  const count = html`<span class="soft">${number(met.length)} of ${number(all.length)} succeeded</span>`;
  return html`<${Card} title="Comes after" aside=${count}>
    <ul class="prerequisites">${shown.map(item)}</ul>
    ${all.length > shown.length && html`<p class="soft">And ${number(all.length - shown.length)} more.</p>`}
  <//>`;
}

function About({ action }) {
  const pods = action.demand.pod_sets.map(
    (each) =>
      html`<div>${counted(each.count, "pod")}${each.name && ` (${each.name})`} of ${resources(each.resources)}${constraintsOf(each)}</div>`,
  );
  if (action.demand.within) pods.push(html`<div>All within one ${action.demand.within}</div>`);
  const command = commandLine(action);
  const facts = [
    ["Needs", action.environment ? null : pods],
    ["Environment", action.environment && html`<${Link} page="environments" name=${action.environment} />`],
    ["Queue", html`<${Link} page="queue" name=${action.queue} shard=${action.shard} />`],
    ["Owner", action.owner && html`<a href=${toActions({ owner: action.owner })}>${action.owner}</a>`],
    ["Cluster", action.cluster],
    ["Submitted", clock(action.submitted_at)],
    ["Ended", action.ended_at && clock(action.ended_at)],
    [action.ended_at ? "Cost" : "Cost so far", action.cost !== null && cost(action.cost)],
    ["Time limit", action.max_runtime && duration(action.max_runtime)],
    ["Waiting limit", action.max_queued_time && duration(action.max_queued_time)],
    ["Deadline", action.deadline && clock(action.submitted_at + action.deadline)],
    ["Expected runtime", action.expected_runtime && duration(action.expected_runtime)],
    ["Priority", action.priority !== 0 && String(action.priority)],
    ["Held", action.held && !action.ended_at && (action.state === "pending" ? "yes" : "if it returns to its queue")],
    ["Not before", action.not_before && clock(action.not_before)],
    ["Shard", action.shard],
    ["Run", action.run && html`<${Link} page="run" name=${action.run} />`],
    ["Array index", action.index],
    ["Parent", action.parent && html`<${Link} page="action" name=${action.parent} />`],
    ["Task", action.task],
    ["Preemptible", action.preemptible && "yes"],
    ["Workload", action.workload],
    ["Image", action.image],
  ];
  return html`<${Card} title="About">
    <${Facts} facts=${facts} />
    ${
      action.admitted_in_place &&
      html`<p class="soft">It was admitted in place: it stands for that Kubernetes object, whose labels set its queue and priority.</p>`
    }
    ${command && html`<pre class="command" tabindex="0" aria-label="Command">${command}</pre>`}
  <//>`;
}

export function ActionPage({ me, given: { name: id = "", attempt } }) {
  const live = useLive(path("actions", id));
  const { buttons, outcome } = useControls(me, live.data);
  return html`
    <${Heading} title=${`Action ${id}`}>
      ${live.data && html`<span role="status"><${Badge} state=${live.data.state} /></span>`} ${buttons}
    <//>
    ${outcome}
    <${Loaded} live=${live}>${(action) => html`
      ${action.wait && html`<${Waiting} action=${action} />`}
      ${action.reason && html`<p class="notice ${action.state === "failed" ? "bad" : ""}">${explained(action.reason, action)}</p>`}
      ${action.after_states && html`<${Prerequisites} states=${action.after_states} />`}
      <${About} key="about" action=${action} />
      ${
        action.attempts.length > 0 &&
        html`<${Card} title="Attempts"><${Table} columns=${attemptColumns(action)} rows=${action.attempts} id=${(each) => each.attempt} /><//>`
      }
      ${action.attempts.length > 0 && html`<${Log} key=${action.submitted_at} action=${action} chosen=${attempt} />`}`}<//>`;
}
