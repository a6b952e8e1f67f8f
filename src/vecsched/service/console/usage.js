// Usage and cost over a month or another period, on the page and as a CSV file.
import { now, query, useLive } from "./api.js";
import { download, toCsv } from "./csv.js";
import { Filters } from "./filters.js";
import { Empty, Facts, Heading, Loaded, Pager, Table } from "./parts.js";
import { sorted } from "./sorting.js";
import { html, useState } from "./view.js";
import { number, sentence } from "./words.js";

// The server sums the whole period for each answer, and the sums move slowly.
const POLL_MS = 10_000;
const ROWS_ON_A_PAGE = 100;
const MONTHS_OFFERED = 12;
const GROUPS = ["queue", "tenant", "owner", "model"];
const AMOUNTS = { gpu_hours: "GPU-hours", cpu_hours: "CPU-hours", memory_gib_hours: "Memory GiB-hours", cost: "Cost" };

// As `vecsched get usage` writes it.
function amount(value) {
  if (!value) return "–";
  const digits = value >= 10_000 ? 0 : 2;
  return value < 0.005
    ? "<0.01"
    : value.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });
}

const utc = (seconds) => new Date(seconds * 1000).toISOString().slice(0, 16).replace("T", " ");

function periods() {
  const today = new Date(now() * 1000);
  const months = Array.from({ length: MONTHS_OFFERED }, (_, back) => {
    const first = new Date(Date.UTC(today.getUTCFullYear(), today.getUTCMonth() - back - 1));
    return [
      first.toISOString().slice(0, 7),
      first.toLocaleString("en", { month: "long", year: "numeric", timeZone: "UTC" }),
    ];
  });
  const recent = [
    ["24h", "Last 24 hours"],
    ["7d", "Last 7 days"],
    ["30d", "Last 30 days"],
  ];
  return [["", "This month"], ...recent, ["custom", "Between two dates"], ...months];
}

// The address's `period` is a month, a duration before now, or "custom" for its `since` and `until`.
function spanOf({ period, since, until }) {
  if (period === "custom") return { since, until };
  return /^\d{4}-/.test(period) ? { month: period } : { since: period };
}

function Share({ part, whole }) {
  const percent = (100 * part) / whole;
  return html`<span class="share">
    <span class="bar" aria-hidden="true"><i style=${{ width: `${percent}%` }} /></span>
    <span>${number(percent)}%</span>
  </span>`;
}

function Breakdown({ report: { by, items, total }, sort }) {
  const [wanted, setPage] = useState(1);
  const leading = ["gpu_hours", "cpu_hours"].find((key) => total[key]);
  const order = sort ?? `-${leading}`;
  const columns = [
    ...by.map((key) => [sentence(key), (row) => row[key] ?? html`<i class="soft">no ${key}</i>`, null, key]),
    ...(leading
      ? [[`Share of ${AMOUNTS[leading]}`, (row) => html`<${Share} part=${row[leading]} whole=${total[leading]} />`]]
      : []),
    ...Object.entries(AMOUNTS).map(([key, title]) => [title, (row) => amount(row[key]), "figure", key]),
  ];
  const values = Object.fromEntries([...by, ...Object.keys(AMOUNTS)].map((key) => [key, (row) => row[key]]));
  const last = Math.ceil(items.length / ROWS_ON_A_PAGE);
  const page = Math.min(wanted, last);
  const rows = sorted(items, order, values).slice((page - 1) * ROWS_ON_A_PAGE, page * ROWS_ON_A_PAGE);
  const pages = {
    page,
    back: page > 1 ? () => setPage(page - 1) : null,
    forward: page < last ? () => setPage(page + 1) : null,
  };
  const id = (row) => JSON.stringify(by.map((key) => row[key]));
  return html`
    <div class="card"><${Table} columns=${columns} rows=${rows} sort=${order} id=${id} /></div>
    <${Pager} pages=${pages} />`;
}

// The file is that of `vecsched get usage --csv`. Its name says if a shard is missing, as nothing in it can.
function save({ by, items, since, until, partial }) {
  const keys = Object.keys(AMOUNTS);
  const rows = items.map((item) => [...by.map((key) => item[key] ?? ""), ...keys.map((key) => item[key].toFixed(6))]);
  const name = ["usage", utc(since).slice(0, 10), utc(until).slice(0, 10), partial && "partial"]
    .filter(Boolean)
    .join("_");
  download(`${name}.csv`, toCsv([[...by, ...keys], ...rows]));
}

function Report({ report, sort }) {
  const span = `${utc(report.since)} to ${utc(report.until)} UTC`;
  if (!report.items.length) return html`<${Empty}>Nothing was used from ${span}.<//>`;
  const totals = Object.entries(AMOUNTS).map(([key, title]) => [title, amount(report.total[key])]);
  return html`
    <p class="soft">From ${span}. Work in flight counts up to now.${!report.total.cost && " Cost needs prices on the clusters."}</p>
    <div class="tiles"><${Facts} facts=${totals} /></div>
    <${Breakdown} key=${sort} report=${report} sort=${sort} />`;
}

export function UsagePage({ given }) {
  const by = [given.by || GROUPS[0], given.then].filter(Boolean).join(",");
  const live = useLive(`usage${query({ by, ...spanOf(given) })}`, POLL_MS);
  const isCustom = given.period === "custom";
  const fields = [
    { name: "by", title: "Group by", options: GROUPS },
    { name: "then", title: "Then by", options: [["", "nothing"], ...GROUPS] },
    { name: "period", title: "Period", options: periods() },
    isCustom && { name: "since", title: "From (UTC)", placeholder: "2026-03-01, or 7d" },
    isCustom && { name: "until", title: "Before (UTC)", placeholder: "now" },
  ];
  return html`
    <${Heading} title="Usage and cost">
      ${live.data && html`<button onClick=${() => save(live.data)}>Download CSV</button>`}
    <//>
    <${Filters} fields=${fields} action="Show" />
    <${Loaded} live=${live}>${(report) => html`<${Report} report=${report} sort=${given.sort} />`}<//>`;
}
