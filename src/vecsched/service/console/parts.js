// What several pages are made of.
import { now, query, shardInView } from "./api.js";
import { ColumnHead } from "./sorting.js";
import { html, useEffect, useRef } from "./view.js";
import { bytes, cores, duration, modelIn, number, quantity, REASONS, sentence } from "./words.js";

const TONES = {
  good: ["healthy", "ready", "active", "succeeded", "leader"],
  busy: ["assigned", "running"],
  warn: ["loading", "pending", "suspect", "leaving", "draining", "stopping", "no worker", "degraded", "lost"],
  bad: ["unhealthy", "gone", "failed", "timed_out", "down"],
};

export const to = (page, name, shard = shardInView()) => `#/${page}${query({ name, shard })}`;
export const toActions = (filters) => `#/actions${query({ shard: shardInView(), ...filters })}`;
export const Link = ({ page, name, shard }) => html`<a href=${to(page, name, shard)}>${name}</a>`;
export const withShard = ({ name, shard }) => (shard ? `${name} · shard ${shard}` : name);
export const ago = (moment) => duration(now() - moment);

export function Badge({ state }) {
  const tone = Object.keys(TONES).find((each) => TONES[each].includes(state)) ?? "";
  return html`<span class="badge ${tone}">${state}</span>`;
}

export const Reason = ({ reason }) => html`<code class="reason" title=${REASONS[reason]}>${reason}</code>`;

// It takes the focus, so that the keyboard and a screen reader begin at the new page.
export function Heading({ title, children }) {
  const heading = useRef();
  useEffect(() => {
    document.title = `${title} · vecsched`;
    heading.current.focus({ preventScroll: true });
  }, [title]);
  return html`<div class="heading"><h1 ref=${heading} tabindex="-1">${title}</h1>${children}</div>`;
}

export const Card = ({ title, aside, children }) => html`
  <section class="card" aria-label=${title}>
    <div class="heading"><h2>${title}</h2>${aside}</div>
    ${children}
  </section>`;

export const Problem = ({ error }) => error && html`<p class="notice bad" role="alert">${sentence(error.message)}</p>`;

// Shows `children(data)` once there is an answer.
export function Loaded({ live, children }) {
  if (live.error) return html`<${Problem} error=${live.error} />`;
  if (!live.data) return html`<p class="soft">Loading…</p>`;
  const missing = live.data.missing_shards ?? [];
  return html`
    ${
      missing.length > 0 &&
      html`<p class="notice bad" role="status">This is partial: no leader answers for ${missing.map((each) => `shard ${each}`).join(", ")}.</p>`
    }
    ${children(live.data)}`;
}

export const Empty = ({ children }) => html`<p class="empty">${children}</p>`;

export const Facts = ({ facts }) => html`
  <dl class="facts">
    ${facts
      .filter(([, value]) => value != null && value !== false)
      .map(([name, value]) => html`<div key=${name}><dt>${name}</dt><dd>${value}</dd></div>`)}
  </dl>`;

const shardsOf = (row) => row.shard ?? row.shards?.join(", ");

// A column is [title, cell of a row, class, key to sort by]. Rows that came through a gateway get one for their shard.
// With `sort`, the address's value of that name, the columns that have a key get a link that sorts: see sorting.js.
export function Table({ columns: [first, ...others], rows, sort, id = (row) => row.name }) {
  const shard = rows.some(shardsOf) ? [["Shard", shardsOf]] : [];
  return html`<${Rows} columns=${[first, ...shard, ...others]} rows=${rows} sort=${sort} id=${(row) => `${row.shard} ${id(row)}`} />`;
}

const Rows = ({ columns, rows, sort, id }) => html`
  <table>
    <thead><tr>${columns.map(([title, , kind, by]) => html`<${ColumnHead} title=${title} kind=${kind} by=${by} sort=${sort} />`)}</tr></thead>
    <tbody>
      ${rows.map(
        (row) => html`<tr key=${id(row)}>
          ${columns.map(([title, cell, kind]) => html`<td data-title=${title} class=${kind}><div>${cell(row) ?? "–"}</div></td>`)}
        </tr>`,
      )}
    </tbody>
  </table>`;

// The buttons are never disabled outright, which would drop the focus.
export const Pager = ({ pages: { page, back, forward } }) =>
  (back || forward) &&
  html`<nav class="pager" aria-label="Pages">
    <button aria-disabled=${String(!back)} onClick=${back}>Previous</button>
    <span class="soft">Page ${page}</span>
    <button aria-disabled=${String(!forward)} onClick=${forward}>Next</button>
  </nav>`;

// `others` is drawn after `used`, and `mark` as a line. A limit of null is none.
export function Meter({ name, used, limit, others = 0, mark, say = number, unlimited = "no limit" }) {
  const whole = Math.max(limit ?? 0, used + others, mark ?? 0) || 1;
  const share = (amount) => `${(100 * amount) / whole}%`;
  const notes = [others > 0 && `${say(others)} by others`, mark != null && `${say(mark)} guaranteed`];
  return html`<div class="meter">
    <span class="name">${name}</span>
    <span class="amount">
      ${limit == null ? say(used) : `${say(used)} of ${say(limit)}`}
      <span class="soft">${[limit == null && unlimited, ...notes].filter(Boolean).map((note) => `, ${note}`)}</span>
    </span>
    ${
      (limit != null || mark != null) &&
      html`<span class="bar" aria-hidden="true">
      <i class=${limit != null && used + others >= limit ? "full" : ""} style=${{ width: share(used) }} />
      <i class="others" style=${{ width: share(others) }} />
      ${mark != null && html`<b style=${{ left: share(mark) }} />`}
    </span>`
    }
  </div>`;
}

export const AMOUNTS = [
  { name: "GPUs", key: "gpu", field: "gpus", scale: 1, say: number },
  { name: "CPU", key: "cpu", field: "cpu_milli", scale: 1000, say: cores },
  { name: "Memory", key: "memory", field: "memory_bytes", scale: 1, say: bytes },
  { name: "Disk", key: "disk", field: "disk_bytes", scale: 1, say: bytes },
];

// The meters of a queue or a tenant: all that it uses, is limited in or is guaranteed.
export function budgetOf({ used, used_of_models, max_resources, max_accelerators, guaranteed }) {
  const read = (value, scale = 1) => (value == null ? null : Math.round(quantity(value) * scale));
  const model = modelIn(guaranteed?.gpu);
  const [gpus, ...others] = AMOUNTS.map(({ name, key, field, scale, say }) => ({
    name,
    say,
    used: used[field],
    limit: read(max_resources?.[key], scale),
    mark: key === "gpu" && model ? null : read(guaranteed?.[key], scale),
  }));
  const models = [...new Set([...Object.keys(max_accelerators), model].filter(Boolean))].map((name) => ({
    name,
    used: own(used_of_models, name) ?? 0,
    limit: own(max_accelerators, name),
    mark: name === model ? read(guaranteed.gpu) : null,
  }));
  const custom = Object.keys({ ...used.custom, ...max_resources?.custom, ...guaranteed?.custom }).map((name) => ({
    name,
    used: own(used.custom, name) ?? 0,
    limit: own(max_resources?.custom, name),
    mark: own(guaranteed?.custom, name),
  }));
  return [gpus, ...models, ...others, ...custom].filter((each) => each.used || each.limit != null || each.mark != null);
}

// A user's name for something may be "constructor".
export const own = (object, name) => (object && Object.hasOwn(object, name) ? object[name] : null);

export const Meters = ({ meters }) =>
  html`<div class="meters">${meters.map((each) => html`<${Meter} ...${each} />`)}</div>`;

export const Wait = ({ wait }) => html`
  <p class="why">${sentence(wait.message)}</p>
  <p><${Reason} reason=${wait.reason} /> · <span class="soft">${REASONS[wait.reason]}</span></p>`;

export function estimate({ start_estimate }) {
  if (start_estimate == null) return "Not known";
  return start_estimate > now() ? `In about ${duration(start_estimate - now())}` : "Any moment";
}
