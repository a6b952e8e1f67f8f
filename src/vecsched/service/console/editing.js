// The edits to one queue, from the first keystroke until they are known to be saved.
//
// They are kept in the tab's storage, so they outlast a reload and a visit to another address. What is kept is
// { edits, base, version, sent }: `base` and `version` are the queue at the first edit, and `sent` is a save whose
// outcome is not known yet.
import { call, path, shardInView, useChange } from "./api.js";
import { changesOf, differing, draftOf, rebased } from "./draft.js";
import { NEW } from "./fields.js";
import { useEffect, useRef, useState } from "./view.js";

const SAVE = { refused: "Not saved", unknown: "It is not known yet whether this was saved" };
const CREATE = { refused: "Not created", unknown: "It is not known whether the queue was created" };

const keyOf = (me, name) => `vecsched edits ${JSON.stringify([location.pathname, me.name, shardInView(), name])}`;
const changed = (edits, draft) => Object.fromEntries(differing(edits, draft).map((key) => [key, edits[key]]));

export const forgetEdits = (me, name) => sessionStorage.removeItem(keyOf(me, name));

// `queue` is live, and absent for a new one.
export function useEditing(me, queue) {
  const key = keyOf(me, queue?.name);
  const read = () => JSON.parse(sessionStorage.getItem(key)) ?? { edits: {} };
  const [, redraw] = useState();
  const [saved, setSaved] = useState(null);
  const change = useChange();
  const polled = useRef();
  polled.current = queue;
  // Until the next poll, the answer to a save is newer than `queue`.
  const latest = (saved && saved.over === queue ? saved.queue : queue) ?? NEW;
  const theirs = draftOf(latest);
  const { edits, base = theirs, version = latest.version, sent } = read();

  function keep(kept) {
    if (Object.keys(kept.edits).length || kept.sent) sessionStorage.setItem(key, JSON.stringify(kept));
    else sessionStorage.removeItem(key);
    redraw({});
  }

  function restart(edits) {
    keep({ edits: changed(edits, theirs), base: theirs, version: latest.version });
    change.clear();
  }

  // What was typed after the save was sent stays, as an edit of the saved queue.
  function noteSaved(answer) {
    const kept = read();
    if (!kept.sent) return;
    keep({ edits: changed(kept.edits, kept.sent.edits), base: draftOf(answer), version: answer.version });
    setSaved({ over: polled.current, queue: answer });
  }

  const patch = (body) => call("PATCH", path("queues", queue.name), body);

  // If the queue changes while a save has no answer, that may be the save. Only the server can tell whether "high"
  // or "16384Mi" is what the queue now has, so the save is sent again. Its version is old by now, so it changes
  // nothing: it is accepted if the queue matches it, and is otherwise refused.
  useEffect(() => {
    if (!sent || queue.version === sent.body.version) return;
    if (!differing(sent.edits, theirs).length) noteSaved(queue);
    else patch(sent.body).then(noteSaved, ({ status }) => status === 409 && keep({ ...read(), sent: undefined }));
  }, [queue]);

  async function save() {
    const body = { ...changesOf(latest, edits), version };
    keep({ edits, base, version, sent: { edits, body } });
    const answer = await patch(body).catch((error) => {
      throw error.status === 409 ? { ...error, message: "someone else changed it meanwhile." } : error;
    });
    noteSaved(answer);
  }

  async function create() {
    const name = (edits.name ?? "").trim();
    if (/^\.{1,2}$/.test(name))
      throw { field: ["name"], message: "a browser cannot ask for this name. Choose another." };
    await call("POST", "queues", { ...changesOf(NEW, edits), name }).catch((error) => {
      throw error.status === 409 ? { ...error, field: ["name"] } : error;
    });
    sessionStorage.removeItem(key);
    return name;
  }

  const draft = { ...theirs, ...edits };
  return {
    latest,
    draft,
    change,
    edited: differing(draft, theirs),
    // What others have changed since the first edit, as [key, from, to].
    meanwhile: sent ? [] : differing(theirs, base).map((each) => [each, base[each], theirs[each]]),
    isSent: Boolean(sent),
    isSaved: Boolean(saved) && saved.queue.version === latest.version,
    changes: () => changesOf(latest, edits),
    edit: (field, value) => keep({ edits: changed({ ...edits, [field]: value }, theirs), base, version, sent }),
    keepOnTop: () => restart(rebased(edits, base, theirs)),
    discard: () => restart({}),
    async submit() {
      const result = await (queue ? change.run(save, SAVE) : change.run(create, CREATE));
      // A refusal settles this save, but not an earlier one that had no answer.
      if (result.error && !result.error.isUnknown && read().sent) keep({ ...read(), sent });
      return result;
    },
  };
}
