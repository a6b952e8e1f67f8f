// Calls to the API, and answers that stay fresh.
import { useEffect, useRef, useState } from "./view.js";

const POLL_MS = 1000;
const PATIENCE_MS = 8000;
const DOUBLE_CLICK_MS = 500;
const KEY = `vecsched token ${location.pathname}`;

// The shell sets the two handlers.
export const line = { onState() {}, onRefused() {}, skew: 0 };
export const token = {
  get: () => sessionStorage.getItem(KEY),
  set: (secret) => (secret ? sessionStorage.setItem(KEY, secret) : sessionStorage.removeItem(KEY)),
};

// The server's time, since it stamps everything that is shown.
export const now = () => Date.now() / 1000 + line.skew;

export const path = (kind, name) => `${kind}/${encodeURIComponent(name)}`;

// Behind a gateway, a page may be about one shard, and then so are its calls.
export const shardInView = () => new URLSearchParams(location.hash.split("?")[1]).get("shard");

function root() {
  const isInPath = /\/shards\/[^/]+\/$/.test(location.pathname);
  return shardInView() && !isInPath ? `${path("shards", shardInView())}/v1` : "v1";
}

export function query(fields) {
  const given = Object.entries(fields).filter(([, value]) => value != null && value !== "");
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

// The live answers on the page that could not be renewed, each with { message, at }: why, and when it was last had.
const outdated = new Map();
let lastFailure = null;
let answeredAt = null;

// One answer is no proof that the page is current: another of its requests may be for a shard that is down.
function reportState() {
  const failures = [...outdated.values(), lastFailure].filter(Boolean);
  const times = failures.map(({ at }) => at).filter(Boolean);
  line.onState(failures.length ? { message: failures[0].message, at: times.length ? Math.min(...times) : null } : null);
}

const isOutage = ({ status }) => [0, 502, 503, 504].includes(status);

// Throws { status, error, message, field }. The status is 0 if no server of ours answered.
export async function call(method, route, body, patience = PATIENCE_MS) {
  const secret = token.get();
  try {
    const answer = await exchange(method, route, body, patience);
    [lastFailure, answeredAt] = [null, Date.now()];
    return answer;
  } catch (error) {
    lastFailure = isOutage(error) ? { message: error.message, at: answeredAt } : null;
    if (error.status === 401 && secret && secret === token.get()) line.onRefused(error.message);
    throw error;
  } finally {
    reportState();
  }
}

async function exchange(method, route, body, patience) {
  const unanswered = { status: 0, message: "The server does not answer." };
  let response, answer;
  try {
    response = await fetch(`${root()}/${route}`, {
      method,
      headers: { Authorization: `Bearer ${token.get()}`, "Content-Type": "application/json" },
      body: body && JSON.stringify(body),
      cache: "no-store",
      signal: AbortSignal.timeout(patience),
    });
    answer = response.status === 204 ? null : await response.json();
  } catch {
    throw unanswered;
  }
  // A refusal without a message is a proxy's.
  if (!response.ok && typeof answer?.message !== "string") throw unanswered;
  const skew = Date.parse(response.headers.get("date")) / 1000 - Date.now() / 1000;
  line.skew = Math.abs(skew) > 3 ? skew : 0;
  if (!response.ok) throw { ...answer, status: response.status };
  return answer;
}

const running = new Set();

// Has everything on the page ask again at once.
export function refresh() {
  for (const ask of running) ask();
}
document.addEventListener("visibilitychange", refresh);

// Runs `step` now and then again and again, but not in a hidden tab. It is told whether it is still wanted.
export function useRepeated(step, keys, everyMs = POLL_MS) {
  useEffect(() => {
    let timer,
      isBusy,
      isDue,
      isWanted = true;
    async function ask() {
      clearTimeout(timer);
      isDue = isBusy;
      if (isBusy || document.hidden) return;
      isBusy = true;
      await step(() => isWanted);
      isBusy = false;
      if (isWanted) timer = setTimeout(ask, isDue ? 0 : outdated.size ? Math.min(everyMs, POLL_MS) : everyMs);
    }
    running.add(ask);
    ask();
    return () => {
      isWanted = false;
      clearTimeout(timer);
      running.delete(ask);
    };
  }, keys);
}

// Returns { data, error } for a route. During an outage what was last seen stays, and the shell says how old it is.
export function useLive(route, everyMs) {
  const [seen, setSeen] = useState({});
  const renewal = useRef({}).current;
  useEffect(() => {
    renewal.at = null;
    return () => outdated.delete(renewal) && reportState();
  }, [route]);
  useRepeated(
    async (isWanted) => {
      if (!route) return;
      const { data, error } = await call("GET", route).then(
        (data) => ({ data }),
        (error) => ({ error }),
      );
      if (!isWanted()) return;
      if (error && isOutage(error)) {
        outdated.set(renewal, { message: error.message, at: renewal.at });
      } else {
        outdated.delete(renewal);
        renewal.at = Date.now();
        setSeen({ route, data, error });
      }
      reportState();
    },
    [route],
    everyMs,
  );
  return seen.route === route ? seen : {};
}

// A list, a page at a time. The browser's history keeps the place, for Back and for a reload.
export function usePages(kind, limit, filters = {}) {
  const which = JSON.stringify([kind, filters]);
  const [, redraw] = useState();
  const trail = history.state?.[which] ?? [];
  const live = useLive(kind && kind + query({ ...filters, limit, after: trail.at(-1) }));
  const go = (trail) => () => {
    history.replaceState({ ...history.state, [which]: trail }, "");
    redraw(trail);
  };
  const next = live.data?.next;
  return {
    ...live,
    page: trail.length + 1,
    back: trail.length ? go(trail.slice(0, -1)) : null,
    forward: next != null ? go([...trail, next]) : null,
  };
}

// Whether a write that failed may have been applied all the same. Any other failure changed nothing.
const isInDoubt = ({ status, error }) => [0, 500, 502, 504].includes(status) || error === "in_doubt";

// The state of one control's writes, which `Outcome` and `ChangeButton` in change.js show.
//
// `run(write, words)` awaits `write()` and resolves to { answer } or { error }. While `isLocked` it does nothing and
// resolves to {}: the lock outlasts a success by the length of a double click, since the button may have become
// its opposite by then. `error` stays until the next `run` or `clear`, and has `isUnknown` if the write may have
// been applied. `words` is { doing, refused, unknown }, such as { doing: "Draining…", refused: "Not drained" }.
export function useChange() {
  const [state, setState] = useState({});
  const isLocked = useRef(false);
  function unlock(next) {
    isLocked.current = false;
    setState(next);
  }
  async function run(write, words = {}) {
    if (isLocked.current) return {};
    isLocked.current = true;
    setState({ words, isBusy: true, isLocked: true });
    try {
      const answer = await write();
      setState({ words, isLocked: true });
      setTimeout(() => unlock({}), DOUBLE_CLICK_MS);
      return { answer };
    } catch (thrown) {
      const error = { ...thrown, message: thrown.message, isUnknown: isInDoubt(thrown) };
      unlock({ words, error });
      return { error };
    } finally {
      refresh();
    }
  }
  return { ...state, run, clear: () => setState((before) => ({ ...before, error: null })) };
}
