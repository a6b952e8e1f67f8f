// The fields of a queue's form. Its name and its clusters have inputs of their own.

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
  {
    key: "max_accelerators",
    title: "Quota: by model",
    label: "By model",
    group: "Quota",
    empty: "no limit",
    pairs: "H100=8",
  },
  ...quota,
  { key: "priority", title: "Priority", group: "Order", hint: "N, low, medium or high" },
  { key: "policy", title: "Policy", group: "Order", choices: POLICIES },
  { key: "order", title: "Order of actions", group: "Order", hint: "oldest, shortest, deadline or a plugin" },
  {
    key: "prefer",
    title: "Preferred clusters",
    group: "Order",
    empty: "none",
    hint: "Taken first, with commas between",
    isList: true,
  },
  { key: "weight", title: "Weight", group: "Order", hint: "Among equal priorities" },
  {
    key: "half_life",
    title: "Half-life",
    group: "Order",
    empty: "inherited",
    hint: "Of past use, such as 7d",
    isTime: true,
  },
  {
    key: "hold_after",
    title: "Hold after",
    group: "Order",
    empty: "never",
    hint: "When its head is overdue: a time, or auto",
    isTime: true,
  },
  {
    key: "on_infeasible",
    title: "If infeasible",
    group: "Order",
    choices: ["wait", "fail"],
    hint: "If it could never start",
  },
  { key: "tenant", title: "Tenant", group: "Order", empty: "none", isName: true },
  ...amounts("guaranteed", "Guarantee", "none", "8, or H100:8"),
  {
    key: "lend",
    title: "Lend it to",
    group: "Guarantee",
    choices: ["any", "preemptible", "none"],
    hint: "While it is idle",
  },
  count("depth", "Depth", "Waiting and in flight"),
  count("action_concurrency", "Actions in flight"),
  count("run_concurrency", "Runs in flight"),
  count("per_run_concurrency", "In flight for a run"),
  count("backfill_depth", "Backfill depth", "Candidates tried in a tick"),
  {
    key: "admit_from",
    title: "Admit from",
    group: "Kubernetes",
    empty: "none",
    hint: "Namespaces whose labelled objects may use it, with commas between",
    isList: true,
  },
  {
    key: "namespaces",
    title: "Namespaces",
    group: "Kubernetes",
    empty: "none",
    hint: "Where submitted manifests may run, with commas between",
    isList: true,
  },
  {
    key: "preempt",
    title: "Evict preemptible work",
    group: "Stopping",
    choices: ["false", "true"],
    hint: "Of other queues, or of lower priority in this one",
  },
  { key: "grace", title: "Grace", group: "Stopping", hint: "From a stop's signal to the kill", isTime: true },
];

// What the form of a new queue shows. Only what is changed is sent, so the server's defaults rule.
export const NEW = {
  name: "",
  clusters: null,
  priority: 50,
  policy: "strict_fifo",
  order: "oldest",
  weight: 1,
  hold_after: "auto",
  on_infeasible: "wait",
  lend: "any",
  backfill_depth: 1000,
  preempt: false,
  grace: 30,
};
