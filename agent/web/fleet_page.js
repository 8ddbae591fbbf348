"use strict";
// Draws the matrix one page at a time. Names and messages only ever become text nodes.
const byId = (id) => document.getElementById(id);
const { daemons, cells, lines, rows } = JSON.parse(byId("data").textContent);
const CELLS_A_PAGE = 6000;
const MOST_NAMES = 200;
const LOOKS = {
  "runs": ["+", "yes"],
  "not created": ["C", "no"],
  "does not fit": ["F", "no"],
  "cannot run": ["X", "no"],
  "unknown": ["?", "unknown"],
  "not targeted": [".", ""],
};
const POOL_LOOKS = { admitted: ["+", "yes"], refused: ["X", "no"], unknown: ["?", "unknown"], none: [".", ""] };
const isTrouble = cells.map((cell) => cell.outcome !== "runs" && cell.outcome !== "not targeted");
const marks = cells.map((cell) => (LOOKS[cell.outcome]?.[0] ?? "") + (cell.warnings ? "!" : ""));
const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
let groups = [], columns = [], page = 0;

function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children);
  return element;
}

// Of its own pool or, for a node in none, the best answer of those that are meant for it.
function admission(row) {
  const outcomes = row.admissions.map(([, index]) => cells[index].outcome);
  return ["admitted", "unknown", "refused"].find((each) => outcomes.includes(each)) ?? "none";
}

const wordsIn = (id) => byId(id).value.toLowerCase().split(/\s+/).filter(Boolean);

function matches(row, word) {
  if (word.startsWith("pool:")) return row.pools.some((pool) => pool.toLowerCase() === word.slice(5));
  return [row.name, row.platform, ...row.pools].some((text) => text.toLowerCase().includes(word));
}

function filter() {
  const nodeWords = wordsIn("nodes"), daemonWords = wordsIn("daemons");
  const onlyTrouble = byId("trouble").checked, folds = byId("fold").checked;
  columns = [...daemons.keys()].filter((at) => daemonWords.every((word) => daemons[at].includes(word)));
  const looks = new Map(), found = new Map(), troubledColumns = new Set();
  let total = 0;
  for (const row of rows) {
    if (!nodeWords.every((word) => matches(row, word))) continue;
    if (!looks.has(row.line)) {
      const line = lines[row.line], troubled = columns.filter((at) => isTrouble[line[at]]);
      troubled.forEach((at) => troubledColumns.add(at));
      looks.set(row.line, [columns.map((at) => marks[line[at]]).join(""), troubled.length]);
    }
    const [look, troubled] = looks.get(row.line), admitted = admission(row);
    const trouble = troubled + (admitted === "refused" || admitted === "unknown" ? 1 : 0);
    if (onlyTrouble && !trouble) continue;
    const key = folds ? [look, admitted, row.platform, row.pools, !row.offline].join(" ") : row.name;
    if (!found.has(key)) found.set(key, { rows: [], trouble });
    found.get(key).rows.push(row);
    total += 1;
  }
  if (onlyTrouble) columns = columns.filter((at) => troubledColumns.has(at));
  groups = [...found.values()].sort((a, b) => Boolean(b.trouble) - Boolean(a.trouble));
  byId("shown").textContent = `${count(total, "node")}, ${count(columns.length, "DaemonSet")}`;
  page = 0;
  draw();
}

function button([symbol, mood], label, isWarned, show) {
  const element = make("button", `cell ${mood}${isWarned ? " warned" : ""}`, symbol);
  element.title = element.ariaLabel = label + (isWarned ? ", with a warning" : "");
  element.onclick = show;
  return make("td", "", element);
}

function text(tag, content) {
  const element = make(tag, "text", content);
  element.title = content;
  return element;
}

function drawRow({ rows: alike }) {
  const [row] = alike, admitted = admission(row);
  const pool = admitted === "none" ? "judged by no Pool" : admitted;
  return make(
    "tr", "",
    Object.assign(text("th", row.name), { scope: "row" }),
    text("td", alike.length > 1 ? `and ${(alike.length - 1).toLocaleString("en")} more` : ""),
    text("td", row.platform + (row.offline ? ", offline" : "")),
    text("td", row.pools.join(", ") || "-"),
    button(POOL_LOOKS[admitted], `${row.name}: ${pool}`, false, () => explain(alike, null)),
    ...columns.map((at) => {
      const cell = cells[lines[row.line][at]], label = `${daemons[at]} on ${row.name}: ${cell.outcome}`;
      return button(LOOKS[cell.outcome], label, cell.warnings, () => explain(alike, at));
    }),
  );
}

function draw() {
  const size = Math.max(10, Math.min(100, Math.floor(CELLS_A_PAGE / (columns.length + 1))));
  const start = page * size, shown = groups.slice(start, start + size);
  const upright = (name) => Object.assign(make("th", "", make("span", "", name)), { title: name, scope: "col" });
  const head = make(
    "tr", "",
    ...["Node", "", "Platform", "Pools"].map((name) => text("th", name)),
    ...["pool admission", ...columns.map((at) => daemons[at])].map(upright),
  );
  byId("matrix").replaceChildren(make("thead", "", head), make("tbody", "", ...shown.map(drawRow)));
  byId("frame").scrollTop = 0;
  byId("pager").hidden = groups.length <= size;
  byId("range").textContent = `${start + 1} to ${start + shown.length} of ${count(groups.length, "row")}`;
  byId("previous").disabled = page === 0;
  byId("next").disabled = start + size >= groups.length;
}

function describe(cell, subject, looks) {
  const why = (kind) => (reason) => make("p", `why ${kind}`, make("code", "", reason.code), ` ${reason.message}`);
  return [
    make("p", "why", make("strong", looks[cell.outcome][1], subject + cell.outcome)),
    ...(cell.reasons ?? []).map(why("")),
    ...(cell.warnings ?? []).map(why("warning")),
    ...(cell.note ? [make("p", "why dim", cell.note)] : []),
  ];
}

// Alike nodes share their outcomes but not their messages, so each can be picked. A null column is the pools'.
function explain(alike, column, row = alike[0]) {
  const parts = column === null
    ? row.admissions.flatMap(([name, index]) => describe(cells[index], `${name}: `, POOL_LOOKS))
    : describe(cells[lines[row.line][column]], "", LOOKS);
  if (!parts.length) parts.push(make("p", "why", "No Pool judges this node."));
  parts.push(make("p", "why dim", `The node is ${row.platform}, in ${row.pools.join(", ") || "no pool"}.`));
  if (row.offline) parts.push(make("p", "why dim", `The node is offline: ${row.offline}`));
  if (alike.length > 1) {
    const links = alike.slice(0, MOST_NAMES).flatMap((other) => [
      Object.assign(make("button", "link", other.name), { onclick: () => explain(alike, column, other) }), " ",
    ]);
    const rest = alike.length > MOST_NAMES ? "and others, which the filter finds" : "";
    parts.push(make("p", "scroll dim", `The same outcome on ${count(alike.length, "node")}: `, ...links, rest));
  }
  byId("title").textContent = `${column === null ? "Pools" : daemons[column]} on ${row.name}`;
  byId("body").replaceChildren(...parts);
  if (!byId("details").open) byId("details").showModal();
}

byId("legend").append(
  ...Object.entries(LOOKS).map(([name, [symbol, mood]]) => make("span", "", make("b", `cell ${mood}`, symbol), ` ${name}`)),
  make("span", "", make("b", "cell yes warned", "+"), " with a warning"),
  make("span", "", "Click a cell for its reasons."),
);
byId("filter").oninput = filter;
byId("previous").onclick = () => { page -= 1; draw(); };
byId("next").onclick = () => { page += 1; draw(); };
byId("details").onclick = ({ target, clientX: x, clientY: y }) => {
  const box = byId("details").getBoundingClientRect();
  if (target === byId("details") && (x < box.left || x > box.right || y < box.top || y > box.bottom)) target.close();
};
for (const link of document.querySelectorAll("#pools button")) {
  link.onclick = () => { byId("nodes").value = `pool:${link.textContent}`; filter(); };
}
filter();
