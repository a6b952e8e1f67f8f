// A replay of recent history under the form's settings, beside one under the saved ones.
import { call } from "./api.js";
import { blamed } from "./draft.js";
import { Card, own, Problem, Table } from "./parts.js";
import { html, useState } from "./view.js";
import { clock, counted, duration, number } from "./words.js";

const SPANS = [
  [1, "hour"],
  [24, "day"],
  [168, "week"],
  [720, "30 days"],
];
const PATIENCE_MS = 150_000;

// Less is better, unless `more` is. Figures of different actions are neither better nor worse.
function Change({ from, to, say, more, isUnlike }) {
  if (say(from) === say(to)) return say(to);
  const tone = isUnlike || from == null || to == null ? "" : to < from !== Boolean(more) ? "better" : "worse";
  return html`<span class="soft">${say(from)} → </span><b class=${tone}>${say(to)}</b>`;
}

function Comparison({ answer: { before, after, jobs, clusters, since, is_cut, guessed, left_out } }) {
  const pair = (name, key) => [before, after].map(({ queues }) => own(queues, name)[key]);
  const shutOut = (name) => pair(name, "never_started").reduce((from, to) => to - from);
  const more = Object.keys(before.queues).reduce((sum, name) => sum + Math.max(shutOut(name), 0), 0);
  const change = (key, say) => (name) => {
    const [from, to] = pair(name, key);
    return html`<${Change} from=${from} to=${to} say=${say} isUnlike=${key !== "never_started" && (more > 0 || shutOut(name) !== 0)} />`;
  };
  const columns = [
    ["Queue", (name) => name],
    ["Actions", (name) => number(own(before.queues, name).jobs), "figure"],
    ["Mean wait", change("mean_wait", duration), "figure"],
    ["95th percentile", change("p95_wait", duration), "figure"],
    ["Longest", change("max_wait", duration), "figure"],
    ["Never start", change("never_started", number), "figure"],
  ];
  const percent = (share) => (share == null ? "not known" : `${number(100 * share)}%`);
  return html`
    ${more > 0 && html`<p class="notice bad">${counted(more, "more action")} would never start. The waits are of the rest.</p>`}
    <${Table} columns=${columns} rows=${Object.keys(before.queues)} id=${String} />
    <p>
      Utilization: <${Change} from=${before.utilization} to=${after.utilization} say=${percent} more />.
      Evictions: <${Change} from=${before.preemptions} to=${after.preemptions} say=${number} />.
    </p>
    <p class="soft">
      ${counted(jobs, "action")} since ${clock(since)}${is_cut && " (older ones are past the replay's limit)"}, on${" "}
      ${counted(clusters, "cluster")}, begun empty, as saved and as edited.
      ${guessed > 0 && ` The runtime is a guess for ${number(guessed)} that had not run to an end.`}
      ${left_out > 0 && ` Left out, as a dependency failed or their queue is gone: ${number(left_out)}.`}
    </p>`;
}

export function WhatIf({ queue: { name, version }, draft, changes, onBadField }) {
  const [hours, setHours] = useState(24);
  const [{ answer, error, isBusy, about }, setState] = useState({});
  // A replay compares the saved queue with the form, so a change to either outdates it.
  const asked = JSON.stringify([version, draft, hours]);
  const isStale = answer && about !== asked;

  async function replay() {
    if (isBusy) return;
    setState({ isBusy: true });
    try {
      const body = { queue: { ...changes(), name }, hours };
      setState({ about: asked, answer: await call("POST", "what-ifs", body, PATIENCE_MS) });
    } catch (error) {
      setState(blamed(error) ? {} : { error });
      if (blamed(error)) onBadField(error);
    }
  }

  return html`<${Card} title="What if">
    <p class="soft">Replay what was submitted under the settings above, before you save them. It changes nothing.</p>
    <div class="row">
      <label>The last${" "}
        <select value=${hours} onInput=${(event) => setHours(Number(event.target.value))}>
          ${SPANS.map(([value, text]) => html`<option value=${value}>${text}</option>`)}
        </select>
      </label>
      <button aria-disabled=${String(Boolean(isBusy))} onClick=${replay}>Replay</button>
      <span class="soft" role="status">${isBusy ? "Replaying…" : isStale && "Out of date: the form or the saved queue has changed since this replay."}</span>
    </div>
    <${Problem} error=${error} />
    ${answer && html`<div class="replay ${isStale ? "outdated" : ""}"><${Comparison} answer=${answer} /></div>`}
  <//>`;
}
