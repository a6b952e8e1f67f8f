// A queue's fields as the text of a form, and back. The server checks the values.
import { FIELDS } from "./fields.js";

const NO_VALUE = /^(|none|null|no limit|unlimited|never)$/i;
const TIME_UNITS = [
  [86400, "d"],
  [3600, "h"],
  [60, "m"],
];

const valueAt = (queue, key) => key.split(".").reduce((outer, part) => outer?.[part], queue);

// Items have commas between them. A name that holds a comma or a quote, or begins or ends with a space, is quoted.
const quoted = (name) => (/[,"]|^\s|\s$/.test(name) ? JSON.stringify(name) : name);
const itemsIn = (text) => (text.match(/(?:"(?:[^"\\]|\\.)*"|[^,])+/g) ?? []).map((item) => item.trim()).filter(Boolean);
const unquoted = (text) => (/^"(?:[^"\\\p{Cc}]|\\["\\])*"$/u.test(text) ? JSON.parse(text) : text);

function textOf({ pairs, isTime, isList }, value) {
  if (isList) return (value ?? []).map(quoted).join(", ");
  if (pairs)
    return Object.entries(value ?? {})
      .map(([name, amount]) => `${quoted(name)}=${amount}`)
      .join(", ");
  if (!isTime || typeof value !== "number") return String(value ?? "");
  const [size, unit] = TIME_UNITS.find(([size]) => value && value % size === 0) ?? [1, "s"];
  return `${value / size}${unit}`;
}

export function draftOf(queue) {
  const texts = FIELDS.map((field) => [field.key, textOf(field, valueAt(queue, field.key))]);
  return { ...Object.fromEntries(texts), name: queue.name, clusters: queue.clusters };
}

export const differing = (one, other) =>
  Object.keys(one).filter((key) => JSON.stringify(one[key]) !== JSON.stringify(other[key]));

// Returns [name, amount] for each NAME=N, or null if the text is not of that form.
function pairsIn(text) {
  if (NO_VALUE.test(text.trim())) return [];
  const found = itemsIn(text).map((item) => /^(.*\S)\s*[=:]\s*([^\s=:]*)$/.exec(item));
  if (found.includes(null)) return null;
  const pairs = found.map(([, name, amount]) => [unquoted(name), amount]);
  // Two pairs with no comma between them would otherwise read as one with an odd name.
  const lacksComma = found.some(([, name]) => /^[^"]*[=:]\s*\d+\s/.test(name));
  return lacksComma || new Set(pairs.map(([name]) => name)).size < pairs.length ? null : pairs;
}

function readField({ key, pairs, empty, isList, isName }, given) {
  const text = given.trim();
  // A tenant, a cluster or a namespace may well be called "none".
  if (empty && (isList || isName ? !text : NO_VALUE.test(text))) return null;
  if (isList) return itemsIn(text).map(unquoted);
  if (!pairs) return key === "guaranteed.gpu" ? text.replace("=", ":") : text;
  const found = pairsIn(text);
  if (!found) throw { field: key.split("."), message: `write each name once, as in ${pairs}, with commas between.` };
  return Object.fromEntries(found);
}

// Returns the fields of the queue that the edits touch, each whole. Their other parts stay as the server gave them.
export function changesOf(queue, edits) {
  const changes = {};
  for (const key of differing(edits, draftOf(queue))) {
    const [field, [owner, part]] = [FIELDS.find((each) => each.key === key), key.split(".")];
    const value = field ? readField(field, edits[key]) : edits[key];
    if (!part) {
      changes[owner] = value;
      continue;
    }
    const parts = Object.entries({ ...(owner in changes ? changes : queue)[owner], [part]: value }).filter(
      ([, each]) => each != null,
    );
    changes[owner] = parts.length ? Object.fromEntries(parts) : null;
  }
  return changes;
}

// A three-way merge of [name, value] entries. For a name that my edit left alone, the other side's change stands.
function mergedEntries(base, mine, theirs) {
  const [before, own, other] = [base, mine, theirs].map((entries) => new Map(entries));
  const names = [...new Set([...own.keys(), ...other.keys()])];
  const entries = names.map((name) => [name, (own.get(name) === before.get(name) ? other : own).get(name)]);
  return entries.filter(([, value]) => value !== undefined);
}

const mergedNames = (...lists) =>
  mergedEntries(...lists.map((names) => names.map((name) => [name, true]))).map(([name]) => name);

// `versions` are a field's base, mine and theirs. Mine wins whole unless the field holds several named things.
function merged(key, versions) {
  const field = FIELDS.find((each) => each.key === key);
  if (key === "clusters" && !versions.includes(null)) return mergedNames(...versions);
  if (field?.isList) return textOf(field, mergedNames(...versions.map((text) => itemsIn(text).map(unquoted))));
  const pairs = field?.pairs ? versions.map(pairsIn) : [null];
  return pairs.includes(null) ? versions[1] : textOf(field, Object.fromEntries(mergedEntries(...pairs)));
}

// Returns edits that were made on the draft `base`, as they read on top of the draft `theirs`.
export const rebased = (edits, base, theirs) =>
  Object.fromEntries(Object.entries(edits).map(([key, mine]) => [key, merged(key, [base[key], mine, theirs[key]])]));

// Returns the key of the input that an error is about, if any.
export function blamed(error) {
  const keys = ["name", "clusters", ...FIELDS.map(({ key }) => key)];
  const path = error?.field ?? [];
  return [path.slice(0, 2).join("."), path[0]].find((key) => keys.includes(key));
}
