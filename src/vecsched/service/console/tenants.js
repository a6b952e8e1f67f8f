// Tenants' limits beside their use, and the GPU-hours of each team.
import { now, useLive, usePages } from "./api.js";
import { Card, Empty, Heading, Link, Loaded, Meters, Pager, Table, budgetOf, withShard } from "./parts.js";
import { html, useRef, useState } from "./view.js";
import { number } from "./words.js";

const SPANS = [[1, "Today (UTC)"], [7, "7 days"], [30, "30 days"], [365, "365 days"]];
const RATE_SECONDS = 10;

// Submits a second, over the last few answers.
function useRate(count) {
  const seen = useRef([]);
  seen.current = [...seen.current.filter(([at, before]) => at > now() - RATE_SECONDS && before <= count), [now(), count]];
  const [at, before] = seen.current[0];
  return (count - before) / Math.max(now() - at, 1);
}

function Tenant({ tenant }) {
  const counts = [
    { name: "Unfinished runs and lone actions", used: tenant.runs, limit: tenant.max_runs },
    { name: "Unfinished actions", used: tenant.actions, limit: tenant.max_actions },
    { name: "Actions of its largest run", used: tenant.largest_run, limit: tenant.max_actions_per_run },
    { name: "Submits a second", used: useRate(tenant.submitted), limit: tenant.submit_rate, say: (rate) => number(rate, 2) },
  ];
  const queues = tenant.queues.slice(0, 20).map((name, at) => html`${at > 0 && ", "}<${Link} page="queue" name=${name} shard=${tenant.shard} />`);
  return html`<${Card} title=${withShard(tenant)}>
    ${tenant.parent !== null && html`<p class="soft">Under ${tenant.parent}</p>`}
    <${Meters} meters=${[...budgetOf(tenant), ...counts.filter((each) => each.used != null)]} />
    <p class="soft">${queues.length ? html`Queues: ${queues}${tenant.queues.length > 20 && ", …"}` : "No queue names it."}</p>
  <//>`;
}

const hours = (value) => (value < 0.05 ? "under 0.1" : number(value, 1));

// A team is a tenant, or a queue that has none.
function teamsOf(items) {
  const teams = new Map();
  for (const { tenant, queue, gpu_hours } of items) {
    const name = tenant ?? `${queue} (queue)`;
    const team = teams.get(name) ?? { name, hours: 0, queues: [] };
    teams.set(name, { name, hours: team.hours + gpu_hours, queues: [...team.queues, `${queue}: ${hours(gpu_hours)}`] });
  }
  return [...teams.values()].sort((a, b) => b.hours - a.hours);
}

function GpuHours() {
  const [days, setDays] = useState(30);
  const live = useLive(`gpu-hours?days=${days}`, 10_000);
  const teams = teamsOf(live.data?.items ?? []);
  const total = teams.reduce((sum, team) => sum + team.hours, 0);
  const columns = [
    ["Team", (team) => team.name],
    ["GPU-hours", (team) => hours(team.hours), "figure"],
    ["Share", (team) => `${number((100 * team.hours) / total)}%`, "figure"],
    ["By queue", (team) => team.queues.join(", "), "wide"],
  ];
  const span = html`<select aria-label="Period" value=${days} onInput=${(event) => setDays(Number(event.target.value))}>
    ${SPANS.map(([value, text]) => html`<option value=${value}>${text}</option>`)}
  </select>`;
  return html`<${Card} title="GPU-hours" aside=${span}>
    <${Loaded} live=${live}>${() =>
      teams.length ? html`<${Table} columns=${columns} rows=${teams} />` : html`<p class="soft">No GPU was used in this time.</p>`}<//>
  <//>`;
}

export function TenantsPage() {
  const tenants = usePages("tenants", 24);
  return html`
    <${Heading} title="Tenants" />
    <${Loaded} live=${tenants}>${({ items }) =>
      items.length
        ? html`<div class="cards">${items.map((each) => html`<${Tenant} key=${withShard(each)} tenant=${each} />`)}</div>`
        : html`<${Empty}>No tenants. One sets limits that several queues share: list it in a file for <code>vecsched apply</code><//>`}<//>
    <${Pager} pages=${tenants} />
    <${GpuHours} />`;
}
