// The one-word verdict in the header and the tab, and the notice that the figures are old.

import { tone } from './columns.js';
import { show } from './dom.js';
import { plural, time } from './format.js';

let answeredAt = null;

function verdict(text, color, notice) {
  show('health', text);
  show('stale', notice);
  document.getElementById('health').className = `badge ${color}`;
  document.title = color === 'green' ? 'Carpool' : `${text} · Carpool`;
  document.body.classList.toggle('stale', notice !== null);
}

export function answered({ ready, incidents }) {
  answeredAt = new Date();
  if (incidents.total) verdict(plural(incidents.total, 'problem'), tone(incidents.worst), null);
  else if (ready) verdict('healthy', 'green', null);
  else verdict('starting or stopping', 'amber', null);
}

export function unanswered(reason) {
  const age = time(Math.max(1, Math.round((Date.now() - answeredAt) / 1000)));
  verdict('no answer', 'red', answeredAt === null ? reason
    : `${reason} These figures are from ${answeredAt.toLocaleTimeString()}, ${age} ago.`);
}
