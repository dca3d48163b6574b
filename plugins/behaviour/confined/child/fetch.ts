// Before version 24, Node's `fetch` ignores the proxy variables, and the proxy is the sandbox's only way out.
export function proxyFetch(): void {
  const { env } = process
  const variable = ['https_proxy', 'HTTPS_PROXY'].find((name) => env[name])
  if (!variable) return
  const direct = globalThis.fetch
  const dispatchers = new Map<string, object | undefined>()
  globalThis.fetch = async (input, init) => {
    const url = new URL(input instanceof Request ? input.url : input)
    const { linkThrough } = await import('../../../lib/proxy-agent.ts')
    if (!dispatchers.has(url.origin)) dispatchers.set(url.origin, linkThrough(variable, url, env, {})?.dispatcher)
    return direct(input, { dispatcher: dispatchers.get(url.origin), ...init } as RequestInit)
  }
}
