// The GPU-hours of each team, over a period that the address holds.
import { here } from "./address.js";
import { query, useLive } from "./api.js";
import { Card, Loaded, Table } from "./parts.js";
import { html } from "./view.js";
import { number } from "./words.js";

const SPANS = [
  [1, "Today (UTC)"],
  [7, "7 days"],
  [30, "30 days"],
  [365, "365 days"],
];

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

export function GpuHours({ days = 30 }) {
  const live = useLive(`gpu-hours${query({ days })}`, 10_000);
  const teams = teamsOf(live.data?.items ?? []);
  const total = teams.reduce((sum, team) => sum + team.hours, 0);
  const columns = [
    ["Team", (team) => team.name],
    ["GPU-hours", (team) => hours(team.hours), "figure"],
    ["Share", (team) => `${number((100 * team.hours) / total)}%`, "figure"],
    ["By queue", (team) => team.queues.join(", "), "wide"],
  ];
  const span = html`<select aria-label="Period" value=${days} onInput=${(event) => (location.hash = here({ days: event.target.value }))}>
    ${SPANS.map(([value, text]) => html`<option value=${value}>${text}</option>`)}
  </select>`;
  return html`<${Card} title="GPU-hours" aside=${span}>
    <${Loaded} live=${live}>${() =>
      teams.length
        ? html`<${Table} columns=${columns} rows=${teams} />`
        : html`<p class="soft">No GPU was used in this time.</p>`}<//>
  <//>`;
}
