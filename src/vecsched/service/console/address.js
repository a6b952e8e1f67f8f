// The page's address, as in #/actions?state=failed. It holds the filters and the order, so that a view can be linked to.
import { query } from "./api.js";

export function address() {
  const [, page, search] = /^#?\/?([^?]*)\??(.*)$/s.exec(location.hash);
  return { page: page || "fleet", given: Object.fromEntries(new URLSearchParams(search)) };
}

// The present address with some values replaced. An empty value or null takes one out.
export function here(changes) {
  const { page, given } = address();
  return `#/${page}${query({ ...given, ...changes })}`;
}
