// Polls status.json for the rows that the reader has asked for, and has them drawn.

import { answered, unanswered } from './health.js';
import { drawPage } from './page.js';

const filter = document.getElementById('filter');

/** The first row to show of each list whose page has been turned. */
let pages = {};
let polls = 0;
let timer;

/** Gives {status}, or the {failure} in plain words. */
async function read() {
  // A page opened as user:password@host may not fetch a URL that inherits those credentials.
  const url = new URL('status.json', location.origin + location.pathname);
  url.search = new URLSearchParams({ ...pages, filter: filter.value });
  try {
    const response = await fetch(url, { signal: AbortSignal.timeout(4000) });
    if (response.ok) return { status: await response.json() };
    return { failure: [401, 403, 429].includes(response.status)
      ? 'Carpool no longer accepts this login. Reload the page.'
      : `Carpool, or a proxy in front of it, answers with error ${response.status}.` };
  } catch (error) {
    return { failure: error.name === 'TimeoutError' ? 'Carpool does not answer.' : 'Carpool cannot be reached.' };
  }
}

async function poll() {
  clearTimeout(timer);
  const turn = ++polls;
  const { status, failure } = await read();
  if (turn !== polls) return;
  timer = setTimeout(poll, 1000);
  if (failure) return unanswered(failure);
  try {
    drawPage(status);
    answered(status);
  } catch (error) {
    // As after an upgrade, when this page is older than the answer.
    unanswered('This page cannot show the answer. Reload it.');
    throw error;
  }
}

function refilter() {
  pages = {};
  return poll();
}

filter.addEventListener('input', refilter);
document.addEventListener('visibilitychange', poll);
document.addEventListener('click', ({ target }) => {
  if (!target.matches('button')) return;
  getSelection().removeAllRanges();
  if (target.dataset.list) {
    pages[target.dataset.list] = target.dataset.from;
    poll();
  } else {
    filter.value = target.dataset.filter;
    refilter().then(() => document.getElementById('holders').scrollIntoView());
  }
});
poll();
