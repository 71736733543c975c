// Tables, and the buttons that turn their pages.

import { element, show, tagged } from './dom.js';

/**
 * A column is [heading, class, row => text, node or null], and is left out if it has only nulls.
 * On a narrow screen each cell shows its heading.
 */
export function table(rows, possible) {
  const columns = possible.filter(([, , value]) => rows.some(row => value(row) !== null));
  const line = row => element('tr', '', ...columns.map(([label, kind, value]) =>
    tagged(element('td', kind, value(row)), { label })));
  return element('div', 'rows', element('table', '',
    element('thead', '', element('tr', '', ...columns.map(([label, kind]) => element('th', kind, label)))),
    element('tbody', '', ...rows.map(line))));
}

/** The buttons for one page of a list, or null if it has no other. */
export function pager(list, { rows, from, size, total }) {
  const button = (label, to) =>
    Object.assign(tagged(element('button', '', label), { list, from: to }), { disabled: to < 0 || to >= total });
  return total <= size ? null : element('nav', '',
    `${from + 1}–${from + rows.length} of ${total}`, button('Previous', from - size), button('Next', from + size));
}

/** Fills a section with a page of its list. With no rows it says `empty`, or is hidden if that is null. */
export function section(id, title, page, empty, columns) {
  if (page?.total === 0 && empty === null) return show(id);
  const part = page?.unfiltered > page?.total ? element('small', '', `${page.total} of ${page.unfiltered} match the filter`) : null;
  const heading = element('div', 'heading', element('h2', '', title, part), page && pager(id, page));
  const nothing = page === null ? 'Not known, as a pooler does not answer.' : part ? null : empty;
  return show(id, heading, page?.total > 0 ? table(page.rows, columns) : element('p', 'empty', nothing));
}
