// Numbers, amounts and times as people read them.

export const number = (value, digits = 0) => value.toLocaleString("en", { maximumFractionDigits: digits });
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const sentence = (text) => text && text[0].toUpperCase() + text.slice(1);
export const cores = (milli) => number(milli / 1000, 3);
export const cost = (value) =>
  value > 0 && value < 0.005
    ? "<0.01"
    : value?.toLocaleString("en", { minimumFractionDigits: 2, maximumFractionDigits: 2 });
export const clock = (seconds) => new Date(seconds * 1000).toLocaleString();

export function bytes(value) {
  const power = Math.min(Math.floor(Math.log2(Math.max(value, 1)) / 10), 6);
  return `${number(value / 1024 ** power, 1)} ${["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][power]}`;
}

export function duration(seconds) {
  if (seconds == null) return "–";
  const whole = Math.round(Math.max(seconds, 0));
  for (const [size, unit, part, small] of [
    [86400, "d", 3600, "h"],
    [3600, "h", 60, "m"],
    [60, "m", 1, "s"],
  ]) {
    const rest = Math.floor((whole % size) / part);
    if (whole >= size) return `${Math.floor(whole / size)}${unit}${rest ? ` ${rest}${small}` : ""}`;
  }
  return `${whole}s`;
}

const UNITS = { m: 0.001, k: 1e3, M: 1e6, G: 1e9, T: 1e12, P: 1e15, E: 1e18 };

// Reads a quantity as the API writes it: 8, "500m", "64Gi" or "H100:8".
export function quantity(value) {
  const [, digits, unit, binary] = /([\d.]+)([mkKMGTPE])?(i)?$/.exec(String(value));
  return digits * (binary ? 1024 ** ("KMGTPE".indexOf(unit) + 1) : (UNITS[unit] ?? 1));
}

export const modelIn = (gpu) => (String(gpu).includes(":") ? gpu.split(":")[0] : null);

export function resources({ cpu, memory, disk, gpu, custom }) {
  const parts = [
    gpu && quantity(gpu) && (modelIn(gpu) ? `${quantity(gpu)} ${modelIn(gpu)}` : counted(quantity(gpu), "GPU")),
    cpu && `${number(quantity(cpu), 3)} CPU`,
    memory && bytes(quantity(memory)),
    disk && `${bytes(quantity(disk))} disk`,
    ...Object.entries(custom ?? {}).map(([name, amount]) => `${amount} ${name}`),
  ];
  return parts.filter(Boolean).join(", ") || "no resources";
}

export function size({ pods, gpus, cpu_milli }) {
  const amount = gpus ? counted(gpus, "GPU") : cpu_milli ? `${cores(cpu_milli)} CPU` : null;
  return [amount, (pods > 1 || !amount) && counted(pods, "pod")].filter(Boolean).join(" in ");
}

export const REASONS = {
  new: "It has yet to be looked at.",
  infeasible: "It could not start even on an idle fleet.",
  no_cluster: "No cluster that suits it is healthy.",
  no_worker: "No cluster that suits it has a worker.",
  worker_slots: "Every worker is running as much as it may.",
  run_concurrency: "Its queue has as many runs in flight as it may.",
  per_run_concurrency: "Its run has as many actions in flight as it may.",
  action_concurrency: "Its queue has as many actions in flight as it may.",
  queue_resources: "Too little is left of its queue's or its tenant's quota.",
  cluster_capacity: "No cluster has room.",
  fragmented: "There is room, but not on the right nodes.",
  behind_head: "An action ahead of it in its queue goes first.",
  would_delay_head: "It fits, but would delay an action ahead of it.",
  reserved: "The room is held for another queue's head.",
  environment_full: "Its warm pool is full.",
  backoff: "It waits out the pause before a retry.",
  preempting: "It waits for evicted work to stop.",
  deadlock: "What it needs is held by parents that wait for their children.",
  dependency: "It waits for other actions to succeed.",
  not_before: "The earliest time at which it may start has not come.",
  held: "It is held until someone releases it.",
};
