// The service worker, which lets the game open offline. Browsers run one only on HTTPS or localhost.

const CACHE = "lily-pads";
const PATIENCE_MS = 2000;
const FILES = [
  "./", "game.js", "player.js", "game.css", "frog.svg",
  ...["learnstream", "gateway", "outbox", "decisions"].map((name) => `../client/${name}.js`),
].map((file) => new URL(file, location).href);

addEventListener("install", (event) => {
  skipWaiting();
  event.waitUntil(caches.open(CACHE).then((cache) => cache.addAll(FILES)));
});

addEventListener("fetch", (event) => {
  const [file] = event.request.url.split(/[?#]/);
  if (FILES.includes(file)) event.respondWith(freshOrKept(file));
});

async function freshOrKept(file) {
  const cache = await caches.open(CACHE);
  const fetching = fetch(file);
  const late = new Promise((resolve) => setTimeout(resolve, PATIENCE_MS));
  const fresh = await Promise.race([fetching, late]).catch(() => null);
  // A proxy's error, or a wireless network's sign-in page, must not replace the game.
  if (!fresh?.ok || fresh.redirected) return (await cache.match(file)) ?? fetching;
  await cache.put(file, fresh.clone()).catch(() => {});
  return fresh;
}
