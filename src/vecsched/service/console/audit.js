// The audit log: who changed what, when, and from what to what.
import { here } from "./address.js";
import { usePages } from "./api.js";
import { Filters } from "./filters.js";
import { Empty, Heading, Link, Loaded, own, Pager, Table } from "./parts.js";
import { html } from "./view.js";
import { clock, counted, sentence } from "./words.js";

const CHANGES_SHOWN = 4;
const KINDS = ["action", "cluster", "environment", "queue", "run", "tenant", "token", "worker"];
const KINDS_WITH_A_PAGE = ["action", "queue", "run"];

const FIELDS = [
  { name: "actor", title: "Who", placeholder: "a token's name" },
  { name: "about", title: "Kind", options: [["", "any"], ...KINDS] },
  { name: "subject", title: "Name" },
  { name: "since", title: "Since", placeholder: "1h, or a date in UTC" },
  { name: "until", title: "Until", placeholder: "now" },
];

const isMapping = (value) => typeof value === "object" && !Array.isArray(value);

// Returns [field, from, to] for each value that differs. It looks inside mappings, so that a change to one
// resource of a quota reads as just that.
function differences(field, from, to) {
  if (![from, to].every((each) => each == null || isMapping(each))) {
    return JSON.stringify(from) === JSON.stringify(to) ? [] : [[field, from, to]];
  }
  return Object.keys({ ...from, ...to }).flatMap((key) => differences(`${field}.${key}`, own(from, key), own(to, key)));
}

function written(value) {
  if (value == null) return html`<i>not set</i>`;
  const isNames = Array.isArray(value) && value.length && value.every((each) => typeof each === "string");
  return isNames ? value.join(", ") : typeof value === "object" ? JSON.stringify(value) : String(value);
}

// What was created had no value before, and what was deleted has none after.
function Change({ verb, change: [field, from, to] }) {
  const [before, after] = [html`<del>${written(from)}</del>`, html`<ins>${written(to)}</ins>`];
  const values = verb === "delete" ? before : ["create", "rerun"].includes(verb) ? after : [before, " → ", after];
  return html`<li><code>${field}</code>: ${values}</li>`;
}

function changesOf({ verb, fields }) {
  const changes = Object.entries(fields).flatMap(([field, { from, to }]) => differences(field, from, to));
  if (!changes.length) return null;
  const list = html`<ul class="changes">${changes.map((each) => html`<${Change} verb=${verb} change=${each} />`)}</ul>`;
  if (changes.length <= CHANGES_SHOWN) return list;
  return html`<details><summary>${counted(changes.length, "field")}</summary>${list}</details>`;
}

function subjectOf({ verb, kind, name, shard }) {
  const hasPage = verb !== "delete" && KINDS_WITH_A_PAGE.includes(kind);
  return html`${sentence(verb)} ${kind} <b>${hasPage ? html`<${Link} page=${kind} name=${name} shard=${shard} />` : name}</b>`;
}

const COLUMNS = [
  ["When", (entry) => clock(entry.at), "tight"],
  ["Who", ({ actor }) => html`<a href=${here({ actor })}>${actor}</a>`],
  ["What", subjectOf],
  ["Changes", changesOf, "wide"],
];

export function AuditPage({ given: { actor, about, subject, since, until } }) {
  const filters = { actor, about, name: subject, since, until };
  const entries = usePages("audit", 50, filters);
  const nothing = entries.forward
    ? "None among the entries searched so far. Go on with Next."
    : Object.values(filters).some(Boolean)
      ? "No entry matches."
      : "Nothing has been changed yet.";
  return html`
    <${Heading} title="Audit log" />
    <${Filters} fields=${FIELDS} />
    <${Loaded} live=${entries}>${({ items }) =>
      items.length
        ? html`<div class="card"><${Table} columns=${COLUMNS} rows=${items} id=${(entry) => entry.seq} /></div>`
        : html`<${Empty}>${nothing}<//>`}<//>
    <${Pager} pages=${entries} />`;
}
