// Draining a worker, so that it finishes its work and gets no more, and resuming it.
import { call, path, useChange } from "./api.js";
import { ChangeButton, Confirm, Outcome } from "./change.js";
import { html, useState } from "./view.js";

export function Drain({ name, draining }) {
  const change = useChange();
  const [wanted, setWanted] = useState(null);
  function set(draining) {
    const [doing, done] = draining ? ["Draining…", "drained"] : ["Resuming…", "resumed"];
    const words = { doing, refused: `Not ${done}`, unknown: `It is not known whether ${name} was ${done}` };
    setWanted(draining);
    change.run(() => call("PATCH", path("workers", name), { draining }), words);
  }
  return html`<div class="drain">
    ${
      draining
        ? html`<${ChangeButton} change=${change} onClick=${() => set(false)}>Resume<//>`
        : html`<${Confirm} change=${change} label="Drain" title=${`Drain ${name}`} yes="Drain it" no="Leave it" onConfirm=${() => set(true)}>
          <p>
            Drain worker <b>${name}</b>? It finishes what it runs and gets no more work until it is resumed. Its warm
            replicas stop once they are idle.
          </p>
        <//>`
    }
    <${Outcome} change=${change} isDone=${draining === wanted} />
  </div>`;
}
