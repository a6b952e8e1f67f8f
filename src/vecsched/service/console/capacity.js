// What a cluster has, uses and has free, and what of it is out of service.
import { AMOUNTS, own } from "./parts.js";
import { html } from "./view.js";
import { bytes, cores, counted, number } from "./words.js";

// A cluster that is healthy as a whole is "degraded" while some of its nodes are out of service.
export function stateOf({ state, workers, outages }) {
  if (state !== "healthy") return state;
  return !workers ? "no worker" : outages.length ? "degraded" : state;
}

export const sum = (items, of) => items.reduce((total, each) => total + (of(each) ?? 0), 0);

export const amounts = ({ gpus, cpu_milli, memory_bytes }) =>
  [gpus && counted(gpus, "GPU"), cpu_milli && `${cores(cpu_milli)} CPU`, memory_bytes && bytes(memory_bytes)]
    .filter(Boolean)
    .join(", ");

// How the room of one resource is divided. `read` takes that resource's amount from one of the cluster's fields.
// The server says what is free, so whatever remains unused is out of service.
export function split(cluster, read) {
  const [room, used, others, free, tainted] = ["room", "used", "external", "free", "free_if_tolerated"].map(
    (key) => (cluster[key] && read(cluster[key])) ?? (key === "room" ? null : 0),
  );
  const out = room == null || !cluster.outages.length ? 0 : Math.max(room - used - others - free - tainted, 0);
  return { room, used, others, free, tainted, out };
}

export function Bar({ room, used = 0, others = 0, out = 0 }) {
  const share = (amount) => ({ width: `${(100 * amount) / (Math.max(room, used + others) || 1)}%` });
  return html`<span class="bar" aria-hidden="true">
    <i style=${share(used)} /><i class="others" style=${share(others)} /><i class="out" style=${share(out)} />
  </span>`;
}

// `free` is left out where it is not known.
export function RoomMeter({ name, say = number, untracked = "not tracked", ...parts }) {
  const { room, used, others, free, tainted, out } = parts;
  const notes = [
    room == null && untracked,
    others > 0 && `${say(others)} by others`,
    out > 0 && `${say(out)} out of service`,
    tainted > 0 && room != null && `${say(tainted)} on tainted nodes`,
    room != null && free != null && `${say(free)} free`,
  ];
  return html`<div class="meter">
    <span class="name">${name}</span>
    <span class="amount">
      ${room == null ? say(used) : `${say(used)} of ${say(room)}`}
      <span class="soft">${notes.filter(Boolean).map((note) => `, ${note}`)}</span>
    </span>
    ${room != null && html`<${Bar} ...${parts} />`}
  </div>`;
}

export function ClusterMeters({ cluster }) {
  const named = (part, title) =>
    Object.keys({ ...cluster.room?.[part], ...cluster.used[part] }).map((name) => ({
      name: title(name),
      ...split(cluster, (each) => own(each[part], name) ?? 0),
    }));
  const plain = AMOUNTS.slice(1).map(({ name, field, say }) => ({
    name,
    say,
    ...split(cluster, (each) => each[field]),
  }));
  const meters = [...named("accelerators", (model) => `${model} GPUs`), ...plain, ...named("custom", String)];
  return html`<div class="meters">
    ${meters
      .filter((each) => each.used || each.room)
      .map((each) => html`<${RoomMeter} ...${each} untracked=${cluster.room ? "not tracked" : "of unknown room"} />`)}
  </div>`;
}

function cause({ cause, nodes, names }) {
  if (!nodes) return cause;
  const listed = names.length ? ` (${names.join(", ")}${nodes > names.length ? ", …" : ""})` : "";
  return `${counted(nodes, "node")} ${cause.includes("worker") ? "with " : ""}${cause}${listed}`;
}

export function Outages({ outages, children }) {
  if (!outages.length) return null;
  const [gpus, cpu_milli] = [sum(outages, (each) => each.gpus), sum(outages, (each) => each.cpu_milli)];
  const lead = gpus || cpu_milli ? `${amounts(gpus ? { gpus } : { cpu_milli })} out of service` : "Out of service";
  return html`<p class="notice"><b>${lead}:</b> ${outages.map(cause).join("; ")}. ${children}</p>`;
}
