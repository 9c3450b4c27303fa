// Scores photos through `occasion serve`, on Node.js 26:
//   node examples/client.mjs http://127.0.0.1:8000 examples/images/*.jpg
import { openAsBlob } from "node:fs";
import { basename } from "node:path";

const [address, ...photos] = process.argv.slice(2);
const body = new FormData();
for (const photo of photos) body.append("images", await openAsBlob(photo), basename(photo));

const token = process.env.OCCASION_TOKEN;
const headers = token ? { Authorization: `Bearer ${token}` } : {};
const response = await fetch(new URL("/v1/score", address), { method: "POST", headers, body });
const result = await response.json();
if (!response.ok) {
  console.error(result.error);
  process.exit(1);
}
console.log(`${result.verdict ?? "no verdict"}, best for ${result.occasion}`);
