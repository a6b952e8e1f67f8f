// One action: why it waits, its attempts and its log.
import { call, now, path, query, refresh, useLive, useRepeated } from "./api.js";
import { Badge, Card, Facts, Heading, Link, Loaded, Problem, Table, Wait, ago, estimate, holders, toActions } from "./parts.js";
import { html, useLayoutEffect, useRef, useState } from "./view.js";
import { clock, counted, duration, resources, sentence } from "./words.js";

const LOG_KEPT = 200_000;
const PREREQUISITES_SHOWN = 20;

function evicted({ action, queue, right, guarantor }) {
  const taker = action === null ? "another tenant's action" : `${action} of queue ${queue}`;
  const guarantee = guarantor === null ? "under a guarantee" : `under the guarantee of ${guarantor}`;
  return `evicted for ${taker}, ${right === "priority" ? "by higher priority" : guarantee}`;
}

const ATTEMPT = [
  ["Attempt", (each) => each.attempt],
  ["Outcome", (each) => html`<${Badge} state=${each.outcome ?? (each.started_at ? "running" : "assigned")} />`],
  ["Where", ({ cluster, workers }) => `${cluster}: ${workers.slice(0, 3).join(", ")}${workers.length > 3 ? ", …" : ""}`],
  ["Placed", (each) => clock(each.placed_at)],
  ["Lasted", (each) => duration((each.ended_at ?? now()) - each.placed_at), "figure"],
  ["Exit code", (each) => each.exit_code, "figure"],
  ["Reason", ({ failure, reason, eviction }) => [failure, reason, eviction && evicted(eviction)].filter(Boolean).join(": ") || null, "wide"],
];

function Waiting({ action: { wait, queue } }) {
  const facts = [
    ["Waiting for", ago(wait.since)],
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
    pods.spread_by && (pods.spread_limit ? `at most ${pods.spread_limit} on each ${pods.spread_by}` : `spread by ${pods.spread_by}`),
    pods.within && `within one ${pods.within}`,
  ]
    .filter(Boolean)
    .map((text) => `, ${text}`);
}

function prerequisites(ids) {
  const links = ids.slice(0, PREREQUISITES_SHOWN).map((id) => html`<div><${Link} page="action" name=${id} /></div>`);
  return ids.length > links.length ? [...links, `and ${ids.length - links.length} more`] : links;
}

function endOf({ reason, failed_dependency: id }) {
  if (reason !== "dependency_failed") return sentence(reason);
  const other = id === null ? "an action that it waited for" : html`<${Link} page="action" name=${id} />`;
  return html`It was cancelled because ${other} did not succeed.`;
}

function About({ action }) {
  const pods = action.demand.pod_sets.map(
    (each) => html`<div>${counted(each.count, "pod")}${each.name && ` (${each.name})`} of ${resources(each.resources)}${constraintsOf(each)}</div>`,
  );
  if (action.demand.within) pods.push(html`<div>All within one ${action.demand.within}</div>`);
  const words = action.command?.map((word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`));
  const facts = [
    ["Needs", pods],
    ["Queue", html`<${Link} page="queue" name=${action.queue} shard=${action.shard} />`],
    ["Cluster", action.cluster],
    ["Submitted", clock(action.submitted_at)],
    ["Ended", action.ended_at && clock(action.ended_at)],
    ["Time limit", action.max_runtime && duration(action.max_runtime)],
    ["Expected runtime", action.expected_runtime && duration(action.expected_runtime)],
    ["Priority", action.priority !== 0 && String(action.priority)],
    ["Held", action.held && (action.state === "pending" ? "yes" : "if it returns to its queue")],
    ["Not before", action.not_before && clock(action.not_before)],
    ["After", action.after.length > 0 && prerequisites(action.after)],
    ["Shard", action.shard],
    ["Run", action.run && html`<a href=${toActions({ run: action.run })}>${action.run}</a>`],
    ["Parent", action.parent && html`<${Link} page="action" name=${action.parent} />`],
    ["Task", action.task],
    ["Preemptible", action.preemptible && "yes"],
    ["Workload", action.workload],
    ["Image", action.image],
  ];
  return html`<${Card} title="About">
    <${Facts} facts=${facts} />
    ${words && html`<pre class="command" tabindex="0" aria-label="Command">${words.join(" ")}</pre>`}
  <//>`;
}

// Without colour codes, and with only the last frame of a progress bar.
const asOnATerminal = (text) =>
  text
    .replace(/\x1b\[[\d;?]*[A-Za-z]/g, "")
    .split("\n")
    .map((line) => line.split("\r").findLast(Boolean) ?? "")
    .join("\n");

function Log({ id, attempt }) {
  const [log, setLog] = useState(null);
  const read = useRef({ text: "", offset: 0, pod: null });
  const box = useRef();
  const isAtEnd = useRef(true);
  useRepeated(async () => {
    const at = read.current;
    if (at.ended) return;
    const route = `${path("actions", id)}/log${query({ attempt, offset: at.offset, tail: LOG_KEPT })}`;
    const page = await call("GET", route).catch(() => null);
    if (!page) return;
    for (const { pod, text } of page.chunks) {
      for (const line of text.split(/(?<=\n)/)) {
        if (page.pods > 1 && pod !== at.pod) at.text += `${at.pod === null ? "" : "\n"}[${pod}] `;
        at.text += line;
        at.pod = line.endsWith("\n") ? null : pod; // whose line is unfinished
      }
    }
    at.isCut ||= page.skipped > 0 || at.text.length > LOG_KEPT;
    Object.assign(at, { text: at.text.slice(-LOG_KEPT), offset: page.next, ended: page.ended });
    setLog({ ...at, shown: asOnATerminal(at.text) });
  }, []);
  useLayoutEffect(() => {
    if (box.current && isAtEnd.current) box.current.scrollTop = box.current.scrollHeight;
  }, [log?.text]);
  const onScroll = ({ target }) => (isAtEnd.current = target.scrollHeight - target.scrollTop - target.clientHeight < 30);
  if (!log?.text) return html`<p class="soft">${!log ? "Loading…" : log.ended ? "It wrote nothing." : "Nothing yet."}</p>`;
  return html`
    ${log.isCut && html`<p class="soft">This is its end. <code>vecsched logs</code> has all that is kept.</p>`}
    <pre class="log" ref=${box} tabindex="0" aria-label="Output" onScroll=${onScroll}>${log.shown}</pre>`;
}

function Attempts({ action: { id, attempts } }) {
  const [chosen, setChosen] = useState(null);
  const attempt = chosen ?? attempts.at(-1).attempt;
  const choice = html`<label>Attempt${" "}
    <select value=${attempt} onInput=${(event) => setChosen(Number(event.target.value))}>
      ${attempts.map((each) => html`<option value=${each.attempt}>${each.attempt}</option>`)}
    </select></label>`;
  return html`
    <${Card} title="Attempts"><${Table} columns=${ATTEMPT} rows=${attempts} id=${(each) => each.attempt} /><//>
    <${Card} title="Log" aside=${attempts.length > 1 && choice}><${Log} key=${attempt} id=${id} attempt=${attempt} /><//>`;
}

function Cancel({ id, onError }) {
  const dialog = useRef();
  function cancel() {
    dialog.current.close();
    document.querySelector("h1").focus();
    call("POST", `${path("actions", id)}/cancel`).then(() => onError(null), onError).then(refresh);
  }
  return html`
    <button onClick=${() => dialog.current.showModal()}>Cancel action</button>
    <dialog ref=${dialog} aria-label="Cancel this action?">
      <p>Cancel <b>${id}</b>? If it runs it is stopped, and it is not tried again.</p>
      <div class="row">
        <button onClick=${() => dialog.current.close()}>Keep it</button>
        <button class="danger" onClick=${cancel}>Cancel it</button>
      </div>
    </dialog>`;
}

export function ActionPage({ me, given: { name: id = "" } }) {
  const live = useLive(path("actions", id));
  const [error, setError] = useState(null);
  return html`
    <${Heading} title=${`Action ${id}`}>
      ${live.data && html`<span role="status"><${Badge} state=${live.data.state} /></span>`}
      ${me.role !== "read" && live.data?.ended_at === null && html`<${Cancel} id=${id} onError=${setError} />`}
    <//>
    <${Problem} error=${error} />
    <${Loaded} live=${live}>${(action) => html`
      ${action.wait && html`<${Waiting} action=${action} />`}
      ${action.reason && html`<p class="notice ${action.state === "failed" ? "bad" : ""}">${endOf(action)}</p>`}
      <${About} action=${action} />
      ${action.attempts.length > 0 && html`<${Attempts} key="attempts" action=${action} />`}`}<//>`;
}
