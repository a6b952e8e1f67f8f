// CSV files, which the browser makes from an answer that it already has.

// An apostrophe keeps a spreadsheet from running a name as a formula. Quoting follows RFC 4180.
function cell(text) {
  const safe = /^\s*[=+\-@]/.test(text) ? `'${text}` : text;
  return /[",\r\n]/.test(safe) ? `"${safe.replaceAll('"', '""')}"` : safe;
}

export const toCsv = (rows) => rows.map((row) => `${row.map(cell).join(",")}\n`).join("");

export function download(name, text) {
  const href = URL.createObjectURL(new Blob([text], { type: "text/csv;charset=utf-8" }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  URL.revokeObjectURL(href);
}
