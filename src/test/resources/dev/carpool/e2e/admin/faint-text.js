// Lists the visible texts whose contrast, as WCAG 2 defines it, is below 4.5:1.
(() => {
  const canvas = document.createElement('canvas').getContext('2d', { willReadFrequently: true });
  const luminance = colors => {
    for (const color of ['#fff', ...colors]) {
      canvas.fillStyle = color;
      canvas.fillRect(0, 0, 1, 1);
    }
    const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map(byte => byte / 255)
      .map(part => part <= 0.04045 ? part / 12.92 : ((part + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b;
  };
  const styles = node => node ? [...styles(node.parentElement), getComputedStyle(node)] : [];
  const contrast = node => {
    if (styles(node).some(style => style.opacity !== '1')) return 0;
    const behind = styles(node).map(style => style.backgroundColor);
    const both = [luminance(behind), luminance([...behind, getComputedStyle(node).color])];
    return (Math.max(...both) + 0.05) / (Math.min(...both) + 0.05);
  };
  const written = [...document.body.querySelectorAll('*')].filter(node =>
    node.checkVisibility() && [...node.childNodes].some(child => child instanceof Text && child.data.trim()));
  if (written.length < 10) return 'the page is empty';
  return written.filter(node => contrast(node) < 4.5)
    .map(node => `${node.textContent}: ${contrast(node).toFixed(2)}`).join('\n');
})()
