// The controls of a write, and what became of it. Each takes the `change` that `useChange` returns.
import { html, useEffect, useRef, useState } from "./view.js";
import { sentence } from "./words.js";

// It is never disabled outright, which would drop the focus.
export const ChangeButton = ({ change, onClick, children, ...others }) =>
  html`<button ...${others} aria-disabled=${String(Boolean(change.isLocked))} onClick=${change.isLocked ? null : onClick}>
    ${children}
  </button>`;

// Shows progress, or the error. Pass `isDone` once fresh data shows that the change was made: that settles a write
// whose answer was lost, and its error is dropped for good.
export function Outcome({ change: { isBusy, error, words, clear }, isDone }) {
  const isSettled = error?.isUnknown && isDone;
  useEffect(() => {
    if (isSettled) clear();
  }, [isSettled]);
  if (isBusy) return html`<p class="soft" aria-live="polite">${words.doing ?? "Working…"}</p>`;
  if (!error || isSettled) return null;
  const lead = error.isUnknown
    ? (words.unknown ?? "It is not known whether this was done")
    : (words.refused ?? "Not done");
  return html`<p class="notice bad" role="alert"><b>${lead}.</b> ${sentence(error.message)}</p>`;
}

// A button named `label` that asks first. The dialog, named `title`, holds the children and the buttons `no` and `yes`.
// `onConfirm` gets the values of any named inputs among the children, which exist only while the dialog is open.
export function Confirm({ change, label, title, yes, no = "Keep it", tone = "danger", onConfirm, children }) {
  const [isOpen, setOpen] = useState(false);
  const dialog = useRef();
  useEffect(() => {
    if (isOpen) dialog.current.showModal();
  }, [isOpen]);
  // The second half of a double click on the opening button must not answer the question.
  const ignoreRepeat = (event) => event.detail > 1 && event.preventDefault();
  function confirm(event) {
    event.preventDefault();
    const values = Object.fromEntries(new FormData(event.currentTarget));
    dialog.current.close();
    // The button may be gone once the change is made.
    document.querySelector("h1").focus({ preventScroll: true });
    onConfirm(values);
  }
  return html`
    <${ChangeButton} type="button" change=${change} onClick=${() => setOpen(true)}>${label}<//>
    ${
      isOpen &&
      html`<dialog ref=${dialog} aria-label=${title} onClose=${() => setOpen(false)}>
      <form onSubmit=${confirm}>
        ${children}
        <div class="row">
          <button type="button" onClick=${() => dialog.current.close()}>${no}</button>
          <button class=${tone} onClick=${ignoreRepeat}>${yes}</button>
        </div>
      </form>
    </dialog>`
    }`;
}
