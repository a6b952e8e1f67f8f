// The form that creates or edits a queue.
import { ChangeButton, Outcome } from "./change.js";
import { blamed } from "./draft.js";
import { useEditing } from "./editing.js";
import { FIELDS } from "./fields.js";
import { Clusters, Field, titleOf } from "./inputs.js";
import { Card, to } from "./parts.js";
import { html, useEffect, useRef, useState } from "./view.js";
import { WhatIf } from "./what_if.js";

const GROUPS = [...new Set(FIELDS.map(({ group }) => group))];
// These fields have no bearing on what starts next, and so none on what is evicted for it.
const INERT = ["depth", "grace", "admit_from", "namespaces"];
const textOf = (value) => (value === null ? "all" : String(value) || "empty");

export const Warnings = ({ warnings = [] }) => warnings.map((text) => html`<p class="notice">Warning: ${text}</p>`);

// What saving may do to work that is there already. Whether it will is the engine's decision.
function consequences(queue, draft, edited) {
  const bearsOnWork = edited.some((key) => !INERT.includes(key));
  const evicts = draft.preempt === "true";
  return [
    bearsOnWork && evicts && "Saving may evict preemptible work at once, to make room for this queue's actions.",
    bearsOnWork &&
      !evicts &&
      queue.in_flight + queue.pending > 0 &&
      "This queue evicts nothing, but saving may let another queue evict preemptible work.",
    edited.length > 0 &&
      draft.on_infeasible === "fail" &&
      queue.pending > 0 &&
      "If infeasible is “fail”: on saving, every waiting action that could never start fails for good.",
  ].filter(Boolean);
}

function statusOf({ change, edited, isSent, isSaved }) {
  if (isSent) return change.isBusy ? "Saving…" : "The save has had no answer. Save again to be sure.";
  return edited.length ? "Not saved yet." : isSaved && "Saved.";
}

const Meanwhile = ({ changes, onKeep }) =>
  changes.length > 0 &&
  html`<div class="notice" role="alert">
    Someone else changed this queue while you were editing.
    <ul>${changes.map(([key, from, to]) => html`<li>${titleOf(key)}: from ${textOf(from)} to ${textOf(to)}</li>`)}</ul>
    <button type="button" onClick=${onKeep}>Keep my edits on top</button>
  </div>`;

// `queue` is live, and absent for a new one.
export function QueueForm({ me, queue }) {
  const editing = useEditing(me, queue);
  const { latest, draft, edited, change, isSent, isSaved } = editing;
  // A replay may find a bad value too.
  const [badField, setBadField] = useState(null);
  const error = badField ?? change.error;
  const culprit = blamed(error);
  const footer = useRef();
  useEffect(() => {
    if (culprit) document.getElementById(culprit).focus();
  }, [error]);

  async function submit(event) {
    event.preventDefault();
    setBadField(null);
    const { answer } = await editing.submit();
    if (!queue && answer) location.hash = to("queue", answer);
  }

  const settle = (how) => () => {
    how();
    setBadField(null);
    footer.current.querySelector(".primary").focus();
  };
  const props = (key) => ({
    value: draft[key],
    isEdited: edited.includes(key),
    error: key === culprit && error,
    onValue(value) {
      editing.edit(key, value);
      if (key === culprit) badField ? setBadField(null) : change.clear();
    },
  });
  return html`
    <${Card} title="Settings">
      <form onSubmit=${submit} noValidate>
        ${!queue && html`<fieldset><${Field} field=${{ key: "name", title: "Name" }} ...${props("name")} /></fieldset>`}
        ${GROUPS.map(
          (group) => html`<fieldset>
            <legend>${group}</legend>
            ${FIELDS.filter((each) => each.group === group).map((each) => html`<${Field} field=${each} ...${props(each.key)} />`)}
          </fieldset>`,
        )}
        <${Clusters} ...${props("clusters")} />
        <div class="footer ${queue && edited.length ? "pinned" : ""}" ref=${footer}>
          <${Meanwhile} changes=${editing.meanwhile} onKeep=${settle(editing.keepOnTop)} />
          ${queue && consequences(queue, draft, edited).map((text) => html`<p class="notice">${text}</p>`)}
          ${isSaved && !edited.length && html`<${Warnings} warnings=${latest.warnings} />`}
          ${change.error && !blamed(change.error) && html`<${Outcome} change=${change} isDone=${queue && !isSent} />`}
          <div class="row">
            <${ChangeButton} class="primary" change=${change}>${queue ? "Save" : "Create"}<//>
            <button type="button" onClick=${settle(editing.discard)}>Discard edits</button>
            <span class="soft" role="status">${queue ? statusOf(editing) : change.isBusy && "Creating…"}</span>
          </div>
        </div>
      </form>
    <//>
    ${queue && html`<${WhatIf} queue=${latest} draft=${draft} changes=${editing.changes} onBadField=${setBadField} />`}`;
}
