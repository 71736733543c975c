// What is wrong now, who is involved, and what to do. It comes first on the page.

import { CLIENTS, tone } from './columns.js';
import { element, show, tagged } from './dom.js';
import { pager, table } from './table.js';

const IN_ONE_POOL = CLIENTS.filter(([label]) => label !== 'Pool');

function card({ verdict, subject, setting, headline, detail, reason, clients, unlisted, filter }) {
  const all = tagged(element('button', '', `Show all ${clients.length + unlisted}`), { filter });
  return tagged(element('section', `incident ${tone(verdict)}`,
    element('h2', '', headline),
    element('p', '', detail),
    element('p', '', element('b', '', 'What to do: '), reason),
    clients.length ? table(clients, filter ? IN_ONE_POOL : CLIENTS) : null,
    unlisted ? all : null), { key: `${verdict} ${setting} ${subject}` });
}

export function drawIncidents(page) {
  show('incidents', ...page.rows.map(card), pager('incidents', page));
}
