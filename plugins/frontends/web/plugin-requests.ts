// A request for a plugin's route, once it has passed the server's checks.
import type { IncomingMessage } from 'node:http'
import { DshError, type Context, type Json, type Scope } from 'dsh'
import { isObject, parseJson } from '../../lib/json.ts'
import type { WebReply, WebRequest } from './contract.ts'

/** Plugins' routes are all below this, so none can hide one of dsh's, now or in a later release. */
export const PREFIX = '/plugins/'
const MAX_BODY_BYTES = 2 ** 20

export type Answer = readonly [status: number, body: string, type?: string]

/** Undefined if it is too long. The rest is then read and dropped, so that the sender gets to see the refusal. */
async function bodyOf(request: IncomingMessage): Promise<string | undefined> {
  const chunks: Buffer[] = []
  let bytes = 0
  for await (const chunk of request.iterator({ destroyOnReturn: false })) {
    if ((bytes += chunk.length) > MAX_BODY_BYTES) break
    chunks.push(chunk)
  }
  request.resume()
  return bytes > MAX_BODY_BYTES ? undefined : Buffer.concat(chunks).toString()
}

function answerOf(given: string | WebReply | void): Answer {
  const reply: WebReply = typeof given === 'string' ? { text: given } : (given ?? {})
  const { json, text, type = 'text/plain', status = json === undefined && !text ? 204 : 200, ...others } = reply
  const fits = Number.isInteger(status) && status >= 200 && status < 600 && typeof (text ?? '') === 'string'
  if (!isObject(reply) || Object.keys(others).length || !fits || !/^[\w.+-]+\/[\w.+-]+$/.test(type))
    throw new DshError('plugin', 'it must return nothing, a string, { status, json } or { status, text, type }')
  return json === undefined ? [status, text ?? '', type] : [status, JSON.stringify(json), 'application/json']
}

export async function askPlugin(ctx: Context, scope: Scope, message: IncomingMessage, url: URL): Promise<Answer> {
  const text = await bodyOf(message)
  if (text === undefined) return [413, `The body may have at most ${MAX_BODY_BYTES} bytes.`]
  await ctx.kernel.settled()
  const path = url.pathname.slice(PREFIX.length - 1)
  const all = scope.waterfall('web/routes', scope, () => [])
  const here = all.filter((route) => route.path === path)
  const route = here.find(({ method }) => method === message.method)
  if (!route && here.length) return [405, `This route takes ${here.map(({ method }) => method).join(', ')}.`]
  if (!route) {
    const known = all.map((one) => `${one.method} ${PREFIX}${one.path.slice(1)}`).join(', ')
    return [404, `There is no such route. The plugins of the host and the default preset have: ${known || 'none'}.`]
  }

  // A plugin may put a whole request into a prompt, and the token runs commands as the user.
  const { authorization: _token, cookie: _cookie, referer: _referer, ...headers } = message.headers
  url.searchParams.delete('token')
  const request: WebRequest = {
    query: Object.fromEntries(url.searchParams),
    headers: Object.fromEntries(Object.entries(headers).map(([name, value]) => [name, String(value)])),
    text,
  }
  if (text && /^application\/([\w.-]+\+)?json\b/i.test(headers['content-type'] ?? '')) {
    request.json = parseJson(text) as Json | undefined
    if (request.json === undefined) return [400, 'The body is not valid JSON.']
  }
  try {
    return answerOf(await route.handle(request))
  } catch (error) {
    const why = ctx.waterfall('kernel/message', () => DshError.describe(error))
    if (error instanceof DshError && error.code === 'usage') return [400, why]
    ctx.logger.error('the route %s %s of "%s" failed: %s', route.method, path, route.by, ctx.kernel.explain(error))
    return [500, `The plugin "${route.by}" failed; the terminal of dsh web says why.`]
  }
}
