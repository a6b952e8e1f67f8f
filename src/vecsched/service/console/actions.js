// The list of actions. Its filters are in the address, so that it can be linked to.
import { usePages } from "./api.js";
import { Badge, Empty, Heading, Link, Loaded, Pager, Reason, Table, ago, toActions } from "./parts.js";
import { html } from "./view.js";
import { size } from "./words.js";

const STATES = ["pending", "assigned", "running", "stopping", "succeeded", "failed", "cancelled", "timed_out"];

const COLUMNS = [
  ["Action", (each) => html`<${Link} page="action" name=${each.id} shard=${each.shard} />`],
  ["State", (each) => html`<${Badge} state=${each.state} />`],
  ["Queue", (each) => html`<${Link} page="queue" name=${each.queue} shard=${each.shard} />`],
  ["Needs", (each) => size(each.total), "tight"],
  ["Cluster", (each) => each.cluster],
  ["Age", (each) => ago(each.submitted_at), "figure"],
  ["Why", ({ wait, reason }) => (wait ? html`<${Reason} reason=${wait.reason} />: ${wait.message}` : reason), "wide"],
];

export function ActionsPage({ me, given: { prefix, state, queue, run, order } }) {
  const filters = { prefix, state: state?.toLowerCase(), queue, run, order };
  const actions = usePages("actions", 50, filters);

  function search(event) {
    event.preventDefault();
    location.hash = toActions(Object.fromEntries([...new FormData(event.currentTarget)].map(([key, text]) => [key, text.trim()])));
  }

  // Not `value`: each new answer would put it back over what is being typed.
  const text = (name, title) =>
    html`<label>${title}<input name=${name} type="search" autocomplete="off" ref=${filled(filters[name])} /></label>`;
  const choice = (name, title, options) => html`<label>${title}
    <select name=${name} ref=${filled(filters[name])} onChange=${(event) => event.target.form.requestSubmit()}>
      ${options.map(([value, label]) => html`<option value=${value}>${label}</option>`)}
    </select></label>`;
  const nothing = actions.forward
    ? "None among the ids searched so far. Go on with Next, or type more of the id."
    : Object.values(filters).some(Boolean)
      ? "No action matches."
      : html`No actions yet.${me.role !== "read" && html` Try <code>vecsched submit -- echo hello</code>`}`;
  return html`
    <${Heading} title="Actions" />
    <form class="filters" role="search" onSubmit=${search}>
      ${text("prefix", "Id begins with")} ${text("queue", "Queue")} ${text("run", "Run")}
      ${choice("state", "State", [["", "any"], ...STATES.map((each) => [each, each])])}
      ${!prefix && choice("order", "Order", [["", "newest first"], ["oldest", "oldest first"]])}
      <button class="primary">Search</button>
    </form>
    <${Loaded} live=${actions}>${({ items }) =>
      items.length
        ? html`<div class="card"><${Table} columns=${COLUMNS} rows=${items} id=${(each) => each.id + each.submitted_at} /></div>`
        : html`<${Empty}>${nothing}<//>`}<//>
    <${Pager} pages=${actions} />`;
}

// Returns a ref that sets an input when the address changes, and only then.
const filled = (value = "") => (input) => {
  if (input && input.dataset.given !== value) input.value = input.dataset.given = value;
};
