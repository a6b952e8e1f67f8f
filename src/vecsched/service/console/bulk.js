// Changes to all the actions that a list's filters select.
//
// A dry run finds the ids, and the dialog shows their count. The change then sends both the filters and those ids, so
// it reaches neither an action that came after the count nor one that has stopped matching.
import { wordsFor } from "./action_controls.js";
import { ENDED, UNFINISHED } from "./action_words.js";
import { call, useChange } from "./api.js";
import { ChangeButton, Outcome } from "./change.js";
import { Problem } from "./parts.js";
import { html, useEffect, useRef, useState } from "./view.js";
import { counted, number } from "./words.js";

const IDS_A_REQUEST = 1000;
const IDS_NAMED = 3;

const VERBS = [
  {
    name: "Hold",
    route: "holds",
    forms: ["Holding", "held"],
    states: UNFINISHED,
    effect: "None starts until it is released. Those in flight go on.",
  },
  {
    name: "Release",
    route: "releases",
    forms: ["Releasing", "released"],
    states: UNFINISHED,
    effect: "They may start at once.",
  },
  {
    name: "Rerun",
    route: "reruns",
    forms: ["Rerunning", "rerun"],
    states: ENDED,
    effect: "A copy is submitted of each that has ended and has none yet.",
  },
  {
    name: "Cancel",
    route: "cancellations",
    forms: ["Cancelling", "cancelled"],
    states: UNFINISHED,
    effect: "Those that run are stopped, and none is tried again.",
    tone: "danger",
  },
];

const missingText = (shards) => `No leader answers for shard ${[...shards].join(", ")}, whose actions are left out.`;

// Returns { ids, problems, missing, isComplete, error }, which grows with each page of the dry run.
function useDryRun(route, selectors) {
  const [found, setFound] = useState({ ids: [], problems: [], missing: new Set() });
  useEffect(() => {
    let isWanted = true;
    async function count() {
      let after = null;
      do {
        const page = await call("POST", route, { ...selectors, dry_run: true, after });
        for (const item of page.items) item.changed ? found.ids.push(item.id) : found.problems.push(item);
        for (const shard of page.missing_shards ?? []) found.missing.add(shard);
        after = page.next;
        setFound({ ...found, isComplete: after === null });
      } while (after !== null && isWanted);
    }
    count().catch((error) => setFound({ ...found, error }));
    return () => (isWanted = false);
  }, []);
  return found;
}

function Question({ verb, selectors, onConfirm, onClose }) {
  const { ids, problems, missing, isComplete, error } = useDryRun(verb.route, selectors);
  const dialog = useRef();
  useEffect(() => dialog.current.showModal(), []);
  function confirm(event) {
    // The second half of a double click on the opening button must not answer the question.
    if (event.detail > 1) return;
    dialog.current.close();
    onConfirm(ids);
  }
  const change = `${verb.name} ${counted(ids.length, "action")}`;
  const filters = Object.entries(selectors).map(
    ([name, value]) => html`<li>${name.replace("_", " ")}: <b>${value}</b></li>`,
  );
  const answer = ids.length ? `${change}?` : `There is nothing to ${verb.name.toLowerCase()}.`;
  return html`<dialog class="bulk" ref=${dialog} aria-label=${`${verb.name} these actions?`} onClose=${onClose}>
    ${!error && html`<h2 aria-live="polite">${isComplete ? answer : `Counting… ${number(ids.length)} so far`}</h2>`}
    <${Problem} error=${error && { message: `nothing was changed, as the count failed: ${error.message}` }} />
    <ul>${filters}</ul>
    ${
      isComplete &&
      ids.length > 0 &&
      html`<p>${ids.slice(0, IDS_NAMED).join(", ")}${ids.length > IDS_NAMED && ` and ${number(ids.length - IDS_NAMED)} more`}. ${verb.effect}</p>`
    }
    ${
      problems.length > 0 &&
      html`<p class="notice">${counted(problems.length, "action")} cannot be rerun, such as ${problems[0].id}: ${problems[0].problem}.</p>`
    }
    ${missing.size > 0 && html`<p class="notice bad">${missingText(missing)}</p>`}
    <div class="row">
      <button onClick=${() => dialog.current.close()}>Go back</button>
      ${isComplete && ids.length > 0 && html`<button class=${verb.tone ?? "primary"} onClick=${confirm}>${change}</button>`}
    </div>
  </dialog>`;
}

function Result({ verb, total, asked, done, missing }) {
  const rest = asked - done;
  return html`<p class="notice" aria-live="polite">
    ${number(done)} of ${counted(total, "action")} ${verb.forms[1]}.
    ${missing.size > 0 ? ` ${missingText(missing)}` : rest > 0 && ` ${number(rest)} had changed since the count.`}
  </p>`;
}

// `selectors` are the list's filters that have a value. With none there are no buttons: no slip changes a whole fleet.
export function Bulk({ selectors, hasActions }) {
  const change = useChange();
  const [question, setQuestion] = useState(null);
  const [result, setResult] = useState(null);
  const isStopped = useRef(false);
  const stop = () => (isStopped.current = true);
  useEffect(() => stop, []);

  async function apply({ verb, selectors }, ids) {
    const progress = { verb, total: ids.length, asked: 0, done: 0, missing: new Set() };
    isStopped.current = false;
    setResult(null);
    while (progress.asked < ids.length && !isStopped.current) {
      const among = ids.slice(progress.asked, progress.asked + IDS_A_REQUEST);
      const page = await call("POST", verb.route, { ...selectors, among });
      for (const shard of page.missing_shards ?? []) progress.missing.add(shard);
      setResult({
        ...Object.assign(progress, { asked: progress.asked + among.length, done: progress.done + page.count }),
      });
    }
  }
  function confirm(ids) {
    const [doing, done] = question.verb.forms;
    document.querySelector("h1").focus({ preventScroll: true });
    change.run(() => apply(question, ids), wordsFor(doing, `all ${done}`));
  }

  const suits = ({ states }) =>
    (!selectors.state || states.includes(selectors.state)) && (!selectors.ended_since || states === ENDED);
  const verbs = hasActions && Object.keys(selectors).length > 0 ? VERBS.filter(suits) : [];
  return html`
    ${
      verbs.length > 0 &&
      html`<div class="row" role="group" aria-label="All that match">
      <span class="soft">All that match, on every page:</span>
      ${verbs.map(
        (verb) =>
          html`<${ChangeButton} key=${verb.name} change=${change} onClick=${() => setQuestion({ verb, selectors })}>${verb.name} all<//>`,
      )}
    </div>`
    }
    ${question && html`<${Question} key="question" ...${question} onConfirm=${confirm} onClose=${() => setQuestion(null)} />`}
    <${Outcome} change=${change} />
    ${result && html`<${Result} ...${result} />`}
    ${
      change.isBusy &&
      result?.asked < result?.total &&
      html`<p class="row"><button onClick=${stop}>Stop</button><span class="soft">Leaving this page stops it too.</span></p>`
    }`;
}
