// A form whose fields are values of the address. Values that it has no field for, such as the order, are kept.
import { address, here } from "./address.js";
import { html } from "./view.js";

// Returns a ref that sets an input when the address changes, and only then. With `value`, each new answer from the
// server would put the address's text back over what is being typed.
const filled = (value) => (input) => {
  if (!input || input.dataset.given === value) return;
  input.dataset.given = value;
  if (input.type === "checkbox") input.checked = Boolean(value);
  else input.value = value;
};

const submit = (event) => event.target.form.requestSubmit();

function Field({ name, title, options, type = "search", placeholder, value }) {
  if (type === "checkbox") {
    return html`<label class="check">
      <input name=${name} type="checkbox" value="true" ref=${filled(value)} onChange=${submit} />${title}
    </label>`;
  }
  if (!options) {
    return html`<label>
      ${title}<input name=${name} type=${type} placeholder=${placeholder} autocomplete="off" ref=${filled(value)} />
    </label>`;
  }
  const pairs = options.map((each) => (Array.isArray(each) ? each : [each, each]));
  // A link may hold a value that is not on offer. The form must still show what the list is filtered by.
  if (value && !pairs.some(([each]) => each === value)) pairs.push([value, value]);
  return html`<label>
    ${title}
    <select name=${name} ref=${filled(value || pairs[0][0])} onChange=${submit}>
      ${pairs.map(([each, label]) => html`<option key=${each} value=${each}>${label}</option>`)}
    </select>
  </label>`;
}

// A field is { name, title }, and is a text box unless it has a `type` (such as "checkbox" or "date") or `options`
// (values, or [value, label] pairs; the first is the default). A field that is false is left out.
export function Filters({ fields, action = "Search", children }) {
  const { given } = address();
  const shown = fields.filter(Boolean);
  function search(event) {
    event.preventDefault();
    const form = new FormData(event.currentTarget);
    location.hash = here(Object.fromEntries(shown.map(({ name }) => [name, form.get(name)?.trim()])));
  }
  return html`<form class="filters" role="search" onSubmit=${search}>
    ${shown.map((field) => html`<${Field} key=${field.name} ...${field} value=${given[field.name] ?? ""} />`)}
    <button class="primary">${action}</button>
    ${children}
  </form>`;
}
