// The log pane, which follows the end of one attempt's output.
import { here } from "./address.js";
import { call, path, query, useRepeated } from "./api.js";
import { Card } from "./parts.js";
import { Screen } from "./terminal.js";
import { html, useLayoutEffect, useRef, useState } from "./view.js";
import { bytes } from "./words.js";

const TAIL_BYTES = 200_000;

// Returns { text, isCut, ended, lost, error }. Nothing is shown before the reading has reached the output that there
// was when it began, so that the middle of a log never passes for its end.
function useLog(id, attempt) {
  const [log, setLog] = useState({});
  const [read] = useState(() => ({ screen: new Screen(), offset: 0, lost: 0 }));
  async function catchUp(isWanted) {
    let page, end;
    do {
      page = await call(
        "GET",
        `${path("actions", id)}/log${query({ attempt, offset: read.offset, tail: TAIL_BYTES })}`,
      );
      if (page.skipped && page.chunks.length) read.screen.restart();
      else read.lost += page.skipped;
      for (const { pod, text } of page.chunks) read.screen.write(pod, text);
      Object.assign(read, { offset: page.next, ended: page.ended });
      end ??= page.size;
    } while (read.offset < end && isWanted());
    return { text: read.screen.show(page.pods > 1), isCut: read.screen.isCut, ended: read.ended, lost: read.lost };
  }
  useRepeated(async (isWanted) => {
    if (read.ended) return;
    await catchUp(isWanted).then(setLog, (error) => setLog((before) => ({ ...before, error })));
  }, []);
  return log;
}

function Output({ id, attempt }) {
  const { text, isCut, ended, lost, error } = useLog(id, attempt);
  const box = useRef();
  const isAtEnd = useRef(true);
  useLayoutEffect(() => {
    if (box.current && isAtEnd.current) box.current.scrollTop = box.current.scrollHeight;
  }, [text]);
  const onScroll = ({ target }) =>
    (isAtEnd.current = target.scrollHeight - target.scrollTop - target.clientHeight < 30);
  const nothing = text == null ? "Loading…" : ended ? "It wrote nothing." : "Nothing yet.";
  const part = ended && !lost ? "This is its end." : "Earlier output is left out.";
  return html`
    ${isCut && html`<p class="soft">${part} <code>vecsched logs</code> has all that is kept.</p>`}
    ${
      text
        ? html`<pre key="output" class="log" ref=${box} tabindex="0" aria-label="Output" onScroll=${onScroll}>${text}</pre>`
        : !error && !lost && html`<p class="soft">${nothing}</p>`
    }
    ${lost > 0 && html`<p class="notice">The last ${bytes(lost)} of output never arrived from its worker.</p>`}
    ${error && html`<p class="notice bad" role="status">The log could not be read, so it may be incomplete: ${error.message}</p>`}`;
}

// It stays on the attempt that it opened with, whose last lines say why that failed, and offers any later one.
export function Log({ action: { id, attempts }, chosen }) {
  const latest = attempts.at(-1).attempt;
  const [opened] = useState(latest);
  const attempt = attempts.find((each) => String(each.attempt) === chosen)?.attempt ?? opened;
  const choice = html`<label>Attempt${" "}
    <select value=${attempt} onInput=${(event) => location.replace(here({ attempt: event.target.value }))}>
      ${attempts.map((each) => html`<option key=${each.attempt} value=${each.attempt}>${each.attempt}</option>`)}
    </select></label>`;
  return html`<${Card} title="Log" aside=${attempts.length > 1 && choice}>
    ${
      attempt !== latest &&
      html`<p class="notice" aria-live="polite">
      This is the log of attempt ${attempt}. <a href=${here({ attempt: latest })}>Show attempt ${latest}</a>, the latest.
    </p>`
    }
    <${Output} key=${attempt} id=${id} attempt=${attempt} />
  <//>`;
}
