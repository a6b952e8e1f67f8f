// The tenants' page: their tree, one tenant's limits if the address names it, and GPU-hours.
import { here } from "./address.js";
import { now, query, useLive } from "./api.js";
import { GpuHours } from "./gpu_hours.js";
import { Card, Empty, Heading, Link, Loaded, Meters, Pager, to, withShard } from "./parts.js";
import { rowsOf, Tree } from "./tree.js";
import { html, useRef } from "./view.js";
import { number } from "./words.js";

const RATE_SECONDS = 10;
const ROWS_A_PAGE = 100;
const EVERY_MS = 2000;

// Shows `children(items, missing shards)` once every page of a list has come. The lists go by name, so a tree needs
// all of their pages. Each page is kept fresh by itself, and renders the next.
function Whole({ kind, filters, after, before = [], children }) {
  const live = useLive(kind + query({ ...filters, limit: 1000, after }), EVERY_MS);
  if (!live.data) return html`<${Loaded} live=${live} />`;
  const { items, next, missing_shards = [] } = live.data;
  const all = [...before, ...items];
  return next == null
    ? children(all, missing_shards)
    : html`<${Whole} kind=${kind} filters=${filters} after=${next} before=${all} children=${children} />`;
}

// Submits a second, over the last few answers.
function useRate(count) {
  const seen = useRef([]);
  seen.current = [
    ...seen.current.filter(([at, before]) => at > now() - RATE_SECONDS && before <= count),
    [now(), count],
  ];
  const [at, before] = seen.current[0];
  return (count - before) / Math.max(now() - at, 1);
}

function Limits({ tenant }) {
  const counts = [
    { name: "Unfinished runs and lone actions", used: tenant.runs, limit: tenant.max_runs },
    { name: "Unfinished actions", used: tenant.actions, limit: tenant.max_actions },
    { name: "Actions of its largest run", used: tenant.largest_run, limit: tenant.max_actions_per_run },
    {
      name: "Submits a second",
      used: useRate(tenant.submitted),
      limit: tenant.submit_rate,
      say: (rate) => number(rate, 2),
    },
  ];
  return html`<${Card} title=${`Limits of ${withShard(tenant)}`}>
    ${tenant.parent !== null && html`<p class="soft">Under <${Link} page="tenants" name=${tenant.parent} shard=${tenant.shard} /></p>`}
    <${Meters} meters=${counts.filter((each) => each.used != null)} />
  <//>`;
}

function Sharing({ tenants, queues, name, wantedPage }) {
  const rows = rowsOf(tenants, queues, name);
  if (name != null && !rows.length) return html`<${Empty}>There is no tenant “${name}” that this token may see.<//>`;
  const last = Math.ceil(rows.length / ROWS_A_PAGE);
  const page = Math.max(Math.min(parseInt(wantedPage, 10) || 1, last), 1);
  const go = (page) => (page >= 1 && page <= last ? () => (location.hash = here({ page })) : null);
  return html`
    ${!tenants.length && html`<${Empty}>No tenants. One sets limits that several queues share: list it in a file for <code>vecsched apply</code><//>`}
    ${
      rows.length > 0 &&
      html`<${Card} title="Guarantees and use">
      <${Tree} rows=${rows.slice((page - 1) * ROWS_A_PAGE, page * ROWS_A_PAGE)} />
      <p class="soft">A tenant's figures cover all that is under it. What is borrowed is in use beyond the guarantee, and may be reclaimed if it is preemptible.</p>
      <${Pager} pages=${{ page, back: go(page - 1), forward: go(page + 1) }} />
    <//>`
    }
    ${name != null && rows.filter(({ depth }) => !depth).map((each) => html`<${Limits} key=${withShard(each)} tenant=${each} />`)}`;
}

export function TenantsPage({ given: { name, page, days } }) {
  const withQueues = (tenants, missing) =>
    html`<${Whole} kind="queues" filters=${{ brief: true }}>${(queues, alsoMissing) => {
      const data = { missing_shards: [...new Set([...missing, ...alsoMissing])] };
      const sharing = html`<${Sharing} tenants=${tenants} queues=${queues} name=${name} wantedPage=${page} />`;
      return html`<${Loaded} live=${{ data }}>${() => sharing}<//>`;
    }}<//>`;
  return html`
    <${Heading} title=${name == null ? "Tenants" : `Tenant ${name}`}>
      ${name != null && html`<a class="button" href=${to("tenants")}>All tenants</a>`}
    <//>
    <${Whole} kind="tenants">${withQueues}<//>
    ${name == null && html`<${GpuHours} days=${days} />`}`;
}
