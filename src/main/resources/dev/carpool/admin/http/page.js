// Lays one status document out on the page.

import { ADVICE, CLIENTS, HOSTS, LISTENERS, POOLS, READING_HOSTS, REASONS, STATEMENTS } from './columns.js';
import { element, show } from './dom.js';
import { plural, time } from './format.js';
import { drawIncidents } from './incidents.js';
import { drawOverview } from './overview.js';
import { section } from './table.js';

function welcome({ connect }) {
  // A listener on every interface is reached by the name that reached this page.
  const host = connect.host ?? location.hostname.replace(/^\[|]$/g, '');
  return [
    element('h2', '', 'No client is connected'),
    element('p', '', 'Connect as you would to PostgreSQL, with the same user and password:'),
    element('code', '', `psql -h ${host} -p ${connect.port} -U USER DATABASE`)];
}

export function drawPage(status) {
  const unused = status.pools.unfiltered === 0;
  document.querySelector('main').hidden = false;
  document.body.classList.toggle('unused', unused && status.waiting + status.failures === 0);
  show('about', `${status.version} · ${plural(status.poolers, 'pooler')} · up ${time(status.uptime)}`);
  drawIncidents(status.incidents);
  show('welcome', ...(unused ? welcome(status) : []));
  drawOverview(status);
  const spreadsReads = status.hosts.rows.some(host => host.readShare !== null);
  section('hosts', 'Hosts', status.hosts, null, spreadsReads ? READING_HOSTS : HOSTS);
  section('pools', 'Pools', status.pools, 'No client is connected.', POOLS);
  section('holders', 'Who holds the connections', status.holders, 'No client holds a server connection.', CLIENTS);
  section('waiters', 'Who waits', status.waiters, null, CLIENTS);
  section('statements', 'Heaviest statements', status.statements, 'None has run yet.', STATEMENTS);
  section('advice', 'Advice on sizes', status.advice, null, ADVICE);
  section('errors', 'Errors in 5 minutes', status.errors, null, REASONS);
  section('pins', 'Pins since the start', status.pins, null, REASONS);
  section('primaryReads', 'Reads left on the primary', status.primaryReads, null, REASONS);
  section('listeners', 'Listeners', status.listeners, null, LISTENERS);
}
