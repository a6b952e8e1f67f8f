// Sortable columns. The address's `sort` is a column's key, with "-" before it for descending order.
import { here } from "./address.js";
import { html } from "./view.js";

const keyOf = (sort) => sort?.replace(/^-/, "");

// The first click sorts a column of figures with the largest first, and any other with the smallest first.
export function ColumnHead({ title, kind, by, sort }) {
  if (!by) return html`<th scope="col" class=${kind}>${title}</th>`;
  const order = keyOf(sort) !== by ? null : sort === by ? "ascending" : "descending";
  const isNextDescending = order ? order === "ascending" : kind === "figure";
  return html`<th scope="col" class=${kind} aria-sort=${order}>
    <a href=${here({ sort: isNextDescending ? `-${by}` : by })}>${title}</a>
  </th>`;
}

const collator = new Intl.Collator("en", { numeric: true });

// Sorts a list that the browser has whole; a paged one must be sorted by the server. `values` maps each key to a
// function of a row. Rows with no value come last.
export function sorted(rows, sort, values) {
  if (!Object.hasOwn(values, keyOf(sort))) return rows;
  const [read, sign] = [values[keyOf(sort)], sort.startsWith("-") ? -1 : 1];
  return rows.toSorted((first, second) => {
    const [a, b] = [read(first), read(second)];
    if (a == null || b == null) return (a == null) - (b == null);
    return sign * (typeof a === "string" ? collator.compare(a, b) : a - b);
  });
}
