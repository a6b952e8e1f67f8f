// The inputs of a queue's form, each with its hint or its error.
import { call } from "./api.js";
import { FIELDS } from "./fields.js";
import { html, useEffect, useState } from "./view.js";
import { sentence } from "./words.js";

export const titleOf = (key) => FIELDS.find((field) => field.key === key)?.title ?? sentence(key);
// The server speaks of files and of Python, and begins with the queue's name.
const REWORDINGS = [
  [/^queue ".*?": /, ""],
  [/For no limit, write None \(null in a file\)/, "For no limit, leave it empty"],
  [/None \(null in a file\) for never/, "empty for never"],
  [/set max_accelerators to \{"(.*)": (\d+)\}/, "write $1=$2 under By model"],
  [/^([gc]pu)\b/, (word) => word.toUpperCase()],
  [/^\w+_\w+/, titleOf],
];
const plain = ({ message }) => sentence(REWORDINGS.reduce((text, each) => text.replace(...each), message));

export function Field({
  field: { key, title, label = title, choices, empty, hint, pairs },
  value,
  isEdited,
  error,
  onValue,
}) {
  if (/\.(memory|disk)$/.test(key) && /^[1-9]\d{0,5}$/.test(value.trim()))
    hint = `That is ${value} bytes. Add a unit, such as Gi.`;
  const shared = {
    id: key,
    value,
    "aria-label": title,
    "aria-invalid": error ? "true" : null,
    "aria-describedby": `${key}-note`,
    onInput: (event) => onValue(event.target.value),
  };
  return html`<div class="field ${isEdited ? "edited" : ""}">
    <label for=${key}>${label}</label>
    ${
      choices
        ? html`<select ...${shared}>${choices.map((each) => html`<option value=${each}>${each}</option>`)}</select>`
        : html`<input ...${shared} placeholder=${empty} autocomplete="off" />`
    }
    <small id="${key}-note" class=${error ? "error" : "soft"}>${error ? plain(error) : (hint ?? (pairs && `Such as ${pairs}`))}</small>
  </div>`;
}

export function Clusters({ value, error, onValue }) {
  const [known, setKnown] = useState([]);
  const isAll = value === null;
  useEffect(() => {
    call("GET", "clusters?limit=1000").then(
      ({ items }) => setKnown(items.map(({ name }) => name)),
      () => {},
    );
  }, [isAll]);
  const box = (label, checked, onChange, id) =>
    html`<label class="check"><input id=${id} type="checkbox" checked=${checked} onChange=${onChange} /> ${label}</label>`;
  const flip = (name) => onValue(value.includes(name) ? value.filter((each) => each !== name) : [...value, name]);
  return html`<fieldset class="checks">
    <legend>Clusters</legend>
    ${box("All, now and later", isAll, () => onValue(isAll ? known : null), "clusters")}
    ${!isAll && [...new Set([...known, ...value])].map((name) => box(name, value.includes(name), () => flip(name)))}
    ${value?.length === 0 && html`<small class="error">With none, nothing in this queue can start.</small>`}
    ${error && html`<small class="error">${plain(error)}</small>`}
  </fieldset>`;
}
