// Builds nodes, and brings the page up to date with them. Names and statements come from clients:
// they only ever become text nodes and attribute values.

export function element(name, className, ...children) {
  const node = document.createElement(name);
  node.className = className;
  node.append(...children.filter(child => child !== null));
  return node;
}

export function tagged(node, data) {
  Object.assign(node.dataset, data);
  return node;
}

export const badge = (text, tone) => element('span', `badge ${tone}`, text);

/** Shows `children` in the element with this id, and hides it if there are none. */
export function show(id, ...children) {
  const parent = document.getElementById(id);
  patch(parent, children.filter(child => child !== null)
    .map(child => typeof child === 'string' ? new Text(child) : child));
  parent.hidden = !parent.hasChildNodes();
}

const key = node => node.dataset?.key;

/** Changes only what differs, since replacing a node would lose its focus and its selection. */
function patch(parent, wanted) {
  const keys = new Set(wanted.map(key));
  [...parent.childNodes].filter(old => key(old) && !keys.has(key(old))).forEach(old => old.remove());
  wanted.forEach((next, i) => {
    const old = parent.childNodes[i];
    if (!old || key(old) !== key(next)) parent.insertBefore(next, old);
    else if (old.nodeName !== next.nodeName) old.replaceWith(next);
    else update(old, next);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

function update(old, next) {
  if (old instanceof Text) {
    if (old.data !== next.data) old.data = next.data;
  } else if (old.matches('.rows') && isSelected(old)) {
    // Rows come, go and change places, so a table stands still while somebody copies from it.
    old.classList.add('frozen');
  } else if (!old.matches('.rows:active')) {
    old.getAttributeNames().filter(name => !next.hasAttribute(name)).forEach(name => old.removeAttribute(name));
    [...next.attributes].filter(({ name, value }) => old.getAttribute(name) !== value)
      .forEach(({ name, value }) => old.setAttribute(name, value));
    patch(old, [...next.childNodes]);
  }
}

function isSelected(node) {
  const selection = getSelection();
  return !selection.isCollapsed && selection.containsNode(node, true);
}
