// The changes to one action: priority, queue, hold, release, cancel and rerun.
import { ENDED } from "./action_words.js";
import { call, path, useChange, useLive } from "./api.js";
import { ChangeButton, Confirm, Outcome } from "./change.js";
import { Link } from "./parts.js";
import { html, useState } from "./view.js";

// The words of `useChange`, from a verb's forms such as "Cancelling" and "cancelled".
export const wordsFor = (doing, done) => ({
  doing: `${doing}…`,
  refused: `Not ${done}`,
  unknown: `Not ${done}, as far as is known`,
});

const mayChange = (me, action) => me.role !== "read" && (!me.own_only || action.owner === me.name);

function QueueField({ current }) {
  const others = useLive("queues?limit=100", 60_000).data?.items.filter(({ name }) => name !== current) ?? [];
  return html`
    <label class="field">New queue <input name="queue" list="queues" autocomplete="off" required /></label>
    <datalist id="queues">${others.map(({ name }) => html`<option value=${name} />`)}</datalist>`;
}

// Returns { buttons, outcome }, since they stand in different places. The outcome outlasts the buttons and the action's data.
export function useControls(me, action) {
  const change = useChange();
  const [last, setLast] = useState({});
  const { id, held, environment, admitted_in_place: isAdmitted } = action ?? {};
  const isInFlight = action?.state !== "pending";

  // `write` resolves to a note to show, if any. `isDone` tells from the action whether a write with no answer was made.
  function run(words, write, isDone) {
    if (change.isLocked) return;
    setLast({ isDone });
    change.run(async () => setLast({ note: await write() }), words);
  }
  const unlessEnded = ({ changed, state }) =>
    !changed && ENDED.includes(state) && "It had already ended, so nothing changed.";
  const update = (words, field, value, note) =>
    run(
      words,
      async () => unlessEnded(await call("PATCH", path("actions", id), { [field]: value })) || note,
      (now) => now[field] === value,
    );
  const changeOne = async (route) => (await call("POST", route, { ids: [id] })).items[0];

  const setPriority = ({ priority }) => update(wordsFor("Saving", "saved"), "priority", Number(priority));
  const move = ({ queue }) =>
    update(
      wordsFor("Moving", "moved"),
      "queue",
      queue.trim(),
      isInFlight && `It moves to ${queue} if it has to wait again.`,
    );
  const hold = () =>
    run(
      wordsFor("Holding", "held"),
      () => changeOne("holds").then(unlessEnded),
      (now) => now.held,
    );
  const release = () =>
    run(
      wordsFor("Releasing", "released"),
      () => changeOne("releases").then(unlessEnded),
      (now) => !now.held,
    );
  const cancel = () =>
    run(
      wordsFor("Cancelling", "cancelled"),
      async () => {
        const { cancelled, state } = await call("POST", `${path("actions", id)}/cancel`);
        return unlessEnded({ changed: cancelled, state });
      },
      (now) => now.state === "cancelled",
    );
  const rerun = () =>
    run(
      { ...wordsFor("Submitting", "rerun"), unknown: "It may have been rerun. Trying again makes no second copy" },
      async () => {
        const { changed, rerun, problem } = await changeOne("reruns");
        if (problem) throw { message: `${problem}.` };
        return html`${changed ? "It was submitted again" : "It had already been rerun"}, as <${Link} page="action" name=${rerun} />.`;
      },
    );

  const ask = (label, title, yes, onConfirm, body, others = { tone: "primary", no: "Go back" }) =>
    html`<${Confirm} key=${label} ...${{ change, label, title, yes, onConfirm, ...others }}>${body}<//>`;
  const unfinished = () => [
    !isAdmitted &&
      ask(
        "Change priority",
        "Change its priority",
        "Save",
        setPriority,
        html`
        <p>Within its queue, an action with a higher priority goes first. It is now ${action.priority}.</p>
        <label class="field">New priority <input name="priority" type="number" step="1" required /></label>`,
      ),
    !isAdmitted &&
      !environment &&
      ask(
        "Move",
        "Move it to another queue",
        "Move it",
        move,
        html`
        <p>It is in <b>${action.queue}</b>. ${isInFlight ? "It runs on, and moves if it has to wait again." : "It keeps its age."}</p>
        <${QueueField} current=${action.queue} />`,
      ),
    html`<${ChangeButton} key="hold" change=${change} onClick=${held ? release : hold}>${held ? "Release" : "Hold"}<//>`,
    ask(
      "Cancel action",
      "Cancel this action?",
      "Cancel it",
      cancel,
      html`<p>Cancel <b>${id}</b>? If it runs it is stopped, and it is not tried again.</p>`,
      {},
    ),
  ];
  const ended = () =>
    !isAdmitted &&
    ask(
      "Rerun",
      "Rerun this action?",
      "Rerun it",
      rerun,
      html`<p>Submit a copy of <b>${id}</b> to queue ${action.queue}?</p>`,
    );
  return {
    buttons:
      action &&
      mayChange(me, action) &&
      html`<div class="row controls">${action.ended_at === null ? unfinished() : ended()}</div>`,
    outcome: html`
      <${Outcome} change=${change} isDone=${action && last.isDone?.(action)} />
      ${last.note && html`<p class="notice" aria-live="polite">${last.note}</p>`}`,
  };
}
