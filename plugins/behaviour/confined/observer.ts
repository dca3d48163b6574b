// Which plugins need no more than to look at the workspace. This only chooses the sandbox, which is what holds them.

const HARMLESS_MODULE =
  /^"(dsh|(node:)?(assert|buffer|crypto|events|fs|os|path|perf_hooks|querystring|readline|stream|string_decoder|timers|url|util|zlib)(\/\w+)?)"$/
/** Ways to the network or to another program, and ways to a module that the source does not name. */
const REACHES_OUT =
  /["'`](shell|programs)["'`]|\b(fetch|WebSocket|EventSource|eval|Function|getBuiltinModule|mainModule|binding|dlopen)\b/
const FILES = /["'`](node:)?fs(\/promises)?["'`]/
const WRITES =
  /\b(write|writev|(write|append|copy)File|(create)?WriteStream|cp|mkdir|mkdtemp|rm|rmdir|rename|(un|sym)?link|[fl]?(chmod|chown|utimes|truncate)|open)(Sync)?\b/

/** Whether this compiled code names no way to change a file, run a program or connect. */
export function onlyLooks(code: string): boolean {
  const modules = Array.from(code.matchAll(/\brequire\(([^)]{0,40})/g), ([, name]) => name!)
  if (REACHES_OUT.test(code) || !modules.every((name) => HARMLESS_MODULE.test(name))) return false
  return !FILES.test(code) || !WRITES.test(code)
}
