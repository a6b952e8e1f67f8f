// A queue's fields as the text of a form, and back. The server checks the values.

const POLICIES = ["strict_fifo", "greedy_capacity", "easy_backfill", "predictive_backfill"];

const amounts = (owner, group, empty, gpuHint) => [
  { key: `${owner}.gpu`, title: `${group}: GPUs`, label: "GPUs", group, empty, hint: gpuHint },
  { key: `${owner}.cpu`, title: `${group}: CPU`, label: "CPU", group, empty },
  { key: `${owner}.memory`, title: `${group}: memory`, label: "Memory", group, empty, hint: "Such as 512Gi" },
  { key: `${owner}.disk`, title: `${group}: disk`, label: "Disk", group, empty },
  { key: `${owner}.custom`, title: `${group}: custom`, label: "Custom", group, empty, pairs: "licenses=2" },
];
const count = (key, title, hint) => ({ key, title, group: "Counts", empty: "no limit", hint });
const [gpus, ...quota] = amounts("max_resources", "Quota", "no limit", "Of all models");

// A field with `empty` may be left so, and one with `pairs` holds NAME=N, NAME=N.
export const FIELDS = [
  gpus,
  { key: "max_accelerators", title: "Quota: by model", label: "By model", group: "Quota", empty: "no limit", pairs: "H100=8" },
  ...quota,
  { key: "priority", title: "Priority", group: "Order", hint: "N, low, medium or high" },
  { key: "policy", title: "Policy", group: "Order", choices: POLICIES },
  { key: "order", title: "Order of actions", group: "Order", hint: "oldest, shortest, deadline or a plugin" },
  { key: "prefer", title: "Preferred clusters", group: "Order", empty: "none", hint: "Taken first, with commas between", isList: true },
  { key: "weight", title: "Weight", group: "Order", hint: "Among equal priorities" },
  { key: "half_life", title: "Half-life", group: "Order", empty: "inherited", hint: "Of past use, such as 7d", isTime: true },
  { key: "hold_after", title: "Hold after", group: "Order", empty: "never", hint: "When its head is overdue: a time, or auto", isTime: true },
  { key: "on_infeasible", title: "If infeasible", group: "Order", choices: ["wait", "fail"], hint: "If it could never start" },
  { key: "tenant", title: "Tenant", group: "Order", empty: "none" },
  ...amounts("guaranteed", "Guarantee", "none", "8, or H100:8"),
  { key: "lend", title: "Lend it to", group: "Guarantee", choices: ["any", "preemptible", "none"], hint: "While it is idle" },
  count("depth", "Depth", "Waiting and in flight"),
  count("action_concurrency", "Actions in flight"),
  count("run_concurrency", "Runs in flight"),
  count("per_run_concurrency", "In flight for a run"),
  count("backfill_depth", "Backfill depth", "Candidates tried in a tick"),
  { key: "admit_from", title: "Admit from", group: "Kubernetes", empty: "none", hint: "Namespaces whose labelled objects may use it, with commas between", isList: true },
  { key: "namespaces", title: "Namespaces", group: "Kubernetes", empty: "none", hint: "Where submitted manifests may run, with commas between", isList: true },
  { key: "preempt", title: "Evict preemptible work", group: "Stopping", choices: ["false", "true"], hint: "Of other queues, or of lower priority in this one" },
  { key: "grace", title: "Grace", group: "Stopping", hint: "From a stop's signal to the kill", isTime: true },
];

// What the form of a new queue shows. Only what is changed is sent, so the server's defaults rule.
export const NEW = {
  name: "", clusters: null, priority: 50, policy: "strict_fifo", order: "oldest", weight: 1, hold_after: "auto",
  on_infeasible: "wait", lend: "any", backfill_depth: 1000, preempt: false, grace: 30,
};

export function draftOf(queue) {
  const texts = FIELDS.map(({ key, pairs, isTime, isList }) => {
    const value = key.split(".").reduce((outer, part) => outer?.[part], queue);
    if (isList) return [key, (value ?? []).join(", ")];
    if (isTime && typeof value === "number") {
      const [size, unit] = [[3600, "h"], [60, "m"]].find(([size]) => value && value % size === 0) ?? [1, "s"];
      return [key, `${value / size}${unit}`];
    }
    return [key, pairs ? Object.entries(value ?? {}).map((pair) => pair.join("=")).join(", ") : String(value ?? "")];
  });
  return { ...Object.fromEntries(texts), name: queue.name, clusters: queue.clusters };
}

export const differing = (one, other) =>
  Object.keys(one).filter((key) => JSON.stringify(one[key]) !== JSON.stringify(other[key]));

function valueOf({ key, pairs, empty, isList }, text) {
  if (empty && /^(|none|null|no limit|unlimited|never)$/i.test(text.trim())) return null;
  if (isList) return text.split(",").map((name) => name.trim()).filter(Boolean);
  if (!pairs) return key === "guaranteed.gpu" ? text.trim().replace("=", ":") : text.trim();
  const found = text.split(",").filter((part) => part.trim()).map((part) => part.split(/[=:]/).map((each) => each.trim()));
  if (found.some((pair) => pair.length !== 2) || new Set(found.map(([name]) => name)).size < found.length) {
    throw { field: key.split("."), message: `write each name once, as in ${pairs}, with commas between.` };
  }
  return Object.fromEntries(found);
}

// Returns the fields of the queue that the edits touch, each whole.
export function changesOf(base, edits) {
  const draft = { ...base, ...edits };
  const touched = new Set(differing(draft, base).map((key) => key.split(".")[0]));
  const changes = Object.fromEntries([...touched].map((key) => [key, draft[key] ?? null]));
  for (const field of FIELDS) {
    const [owner, part] = field.key.split(".");
    if (!touched.has(owner)) continue;
    const value = valueOf(field, draft[field.key]);
    if (!part) changes[owner] = value;
    else if (value !== null) changes[owner] = { ...changes[owner], [part]: value };
  }
  return changes;
}

// Returns the key of the input that an error is about, if any.
export function blamed(error) {
  const keys = ["name", "clusters", ...FIELDS.map(({ key }) => key)];
  const path = error?.field ?? [];
  return [path.slice(0, 2).join("."), path[0]].find((key) => keys.includes(key));
}
