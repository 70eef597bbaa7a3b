const table = document.querySelector("#tags table");
const headings = [...table.tHead.rows[0].cells];
const rows = [...table.tBodies[0].rows];
const byName = new Intl.Collator(undefined, { numeric: true }).compare;

function sortBy(column) {
  const sign = headings[column].ariaSort === "ascending" ? -1 : 1;
  for (const heading of headings) heading.ariaSort = null;
  headings[column].ariaSort = sign > 0 ? "ascending" : "descending";

  function compare(a, b) {
    if (column === 0) return sign * byName(a.textContent, b.textContent);
    const [x, y] = [Number(a.dataset.value), Number(b.dataset.value)];
    return isNaN(x) - isNaN(y) || sign * (x - y); // A cell with no value comes last either way.
  }
  table.tBodies[0].append(...rows.toSorted((a, b) => compare(a.cells[column], b.cells[column])));
}

headings.forEach((heading, column) => heading.addEventListener("click", () => sortBy(column)));

for (const row of rows) {
  const curve = document.getElementById(row.dataset.curve);
  row.addEventListener("mouseenter", () => {
    curve?.classList.add("pointed-at");
    curve?.parentNode.append(curve); // In front of the others.
  });
  row.addEventListener("mouseleave", () => curve?.classList.remove("pointed-at"));
}
