// Serves the page. It is a program of its own, so that it can run on a node of the lab.
// Usage: node site.mjs FOLDER ADDRESS PORT

import { readFile } from 'node:fs/promises';
import { createServer } from 'node:http';
import { basename, extname } from 'node:path';

const TYPES = { '.html': 'text/html', '.js': 'text/javascript', '.wasm': 'application/wasm' };

const [folder, address, port] = process.argv.slice(2);
createServer(({ url }, response) => {
  const file = basename(url.split('?')[0]);
  readFile(`${folder}/${file}`).then(
    bytes => response.writeHead(200, { 'content-type': TYPES[extname(file)] }).end(bytes),
    () => response.writeHead(404).end(),
  );
}).listen(port, address, () => console.log('listening'));
