// The form that creates or edits a queue.
import { call, path, refresh, shardInView, token } from "./api.js";
import { FIELDS, NEW, blamed, changesOf, differing, draftOf } from "./draft.js";
import { Card, Problem, to } from "./parts.js";
import { html, useEffect, useRef, useState } from "./view.js";
import { WhatIf } from "./what_if.js";
import { sentence } from "./words.js";

const GROUPS = [...new Set(FIELDS.map(({ group }) => group))];
const titleOf = (key) => FIELDS.find((field) => field.key === key)?.title ?? sentence(key);
const only = (object, keys) => Object.fromEntries(keys.map((key) => [key, object[key]]));
const textOf = (value) => (value === null ? "all" : String(value) || "empty");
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
// Edits outlast a look at another page.
const unsaved = new Map();

function Field({ field: { key, title, label = title, choices, empty, hint, pairs }, value, isEdited, error, onValue }) {
  if (/\.(memory|disk)$/.test(key) && /^[1-9]\d{0,5}$/.test(value.trim())) hint = `That is ${value} bytes. Add a unit, such as Gi.`;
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
    ${choices
      ? html`<select ...${shared}>${choices.map((each) => html`<option value=${each}>${each}</option>`)}</select>`
      : html`<input ...${shared} placeholder=${empty} autocomplete="off" />`}
    <small id="${key}-note" class=${error ? "error" : "soft"}>${error ? plain(error) : (hint ?? (pairs && `Such as ${pairs}`))}</small>
  </div>`;
}

function Clusters({ value, error, onValue }) {
  const [known, setKnown] = useState([]);
  const isAll = value === null;
  useEffect(() => {
    call("GET", "clusters?limit=1000").then(({ items }) => setKnown(items.map(({ name }) => name)), () => {});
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

// `queue` is live, and absent for a new one.
export function QueueForm({ queue }) {
  const id = JSON.stringify([token.get(), shardInView(), queue?.name]);
  const [, redraw] = useState();
  // `began` is the queue as it was at the first edit.
  const { edits = {}, began } = unsaved.get(id) ?? {};
  const [error, setError] = useState(null);
  const [saved, setSaved] = useState(null);
  const isSaving = useRef(false);
  const saveButton = useRef();
  // Until the next poll, the answer to a save is newer than `queue`.
  const latest = saved && saved.over === queue ? saved.queue : queue;
  const [base, theirs] = [began ?? latest ?? NEW, latest ?? NEW].map(draftOf);
  const draft = { ...theirs, ...edits };
  const edited = differing(draft, theirs);
  const meanwhile = differing(theirs, base);
  const culprit = blamed(error);
  useEffect(() => {
    if (culprit) document.getElementById(culprit).focus();
  }, [error]);

  function hold(edits, began) {
    Object.keys(edits).length ? unsaved.set(id, { edits, began }) : unsaved.delete(id);
    redraw({});
  }

  function edit(key, value) {
    const next = { ...edits, [key]: value };
    hold(only(next, differing(next, theirs)), began ?? latest);
    if (key === culprit) setError(null);
  }

  // Keeps the edits, or none, on top of the queue as it is now.
  function settle(edits) {
    hold(edits, latest);
    setError(null);
    saveButton.current.focus();
  }

  async function save(event) {
    event.preventDefault();
    if (isSaving.current) return;
    isSaving.current = true;
    try {
      const changes = changesOf(theirs, edits);
      if (queue) {
        const { version } = began ?? latest;
        const answer = await call("PATCH", path("queues", queue.name), { ...changes, version });
        const since = unsaved.get(id)?.edits ?? {};
        hold(only(since, differing(since, edits)), answer);
        setSaved({ over: queue, queue: answer });
        setError(null);
      } else {
        const name = draft.name.trim();
        if (/^\.{1,2}$/.test(name)) throw { field: ["name"], message: "a browser cannot ask for this name. Choose another." };
        await call("POST", "queues", { ...changes, name });
        unsaved.delete(id);
        location.hash = to("queue", name);
      }
    } catch (error) {
      const conflict = queue ? { message: "not saved, as someone else changed it meanwhile." } : { ...error, field: ["name"] };
      setError(error.status === 409 ? conflict : error);
    }
    isSaving.current = false;
    refresh();
  }

  const props = (key) => ({
    value: draft[key],
    isEdited: edited.includes(key),
    error: key === culprit && error,
    onValue: (value) => edit(key, value),
  });
  return html`
    <${Card} title="Settings">
      <form onSubmit=${save} noValidate>
        ${!queue && html`<fieldset><${Field} field=${{ key: "name", title: "Name" }} ...${props("name")} /></fieldset>`}
        ${GROUPS.map(
          (group) => html`<fieldset>
            <legend>${group}</legend>
            ${FIELDS.filter((each) => each.group === group).map((each) => html`<${Field} field=${each} ...${props(each.key)} />`)}
          </fieldset>`,
        )}
        <${Clusters} ...${props("clusters")} />
        <div class="footer ${began ? "pinned" : ""}">
          ${meanwhile.length > 0 &&
          html`<div class="notice" role="alert">
            Someone else changed this queue while you were editing.
            <ul>${meanwhile.map((key) => html`<li>${titleOf(key)}: from ${textOf(base[key])} to ${textOf(theirs[key])}</li>`)}</ul>
            <button type="button" onClick=${() => settle(edits)}>Keep my edits on top</button>
          </div>`}
          ${began && draft.on_infeasible === "fail" && queue.pending > 0 &&
          html`<p class="notice">If infeasible is “fail”: on saving, every waiting action that could never start fails for good.</p>`}
          ${!culprit && html`<${Problem} error=${error} />`}
          <div class="row">
            <button class="primary" ref=${saveButton}>${queue ? "Save" : "Create"}</button>
            ${queue && html`<button type="button" onClick=${() => settle({})}>Discard edits</button>`}
            <span class="soft" role="status">
              ${queue && (began ? "Not saved. Saving stops nothing that is in flight." : saved && "Saved.")}
            </span>
          </div>
        </div>
      </form>
    <//>
    ${queue && html`<${WhatIf} name=${queue.name} edits=${edits} changes=${() => changesOf(theirs, edits)} onBadField=${setError} />`}`;
}
