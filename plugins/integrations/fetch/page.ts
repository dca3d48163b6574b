// Fetches a page. A redirect is a nested `web_fetch` call, so rules, hooks and approval see each one.
import { DshError, type Context } from 'dsh'
import type { Projection } from '../../core/session/contract.ts'
import type { ToolCall, ToolOutput } from '../../core/tools/contract.ts'
import type {} from './contract.ts'
import { decode } from './decode.ts'
import { get, type Reply } from './http.ts'
import { toMarkdown } from './markdown.ts'
import { framed, escapeTags } from './outside-text.ts'
import { isNamed, parse } from './target.ts'

const MAX_REDIRECTS = 10
const ERROR_PAGE_CHARACTERS = 2000
const PDF_TEXT_BYTES = 1 << 20
const ACCEPT = 'text/markdown, text/html;q=0.9, */*;q=0.8'

/** Where this step's calls were sent. A signed URL differs at each request, and an approval covers only one URL. */
const redirects: Projection<Map<string, string>> = {
  init: () => new Map(),
  apply(state, { type, data }) {
    if (type === 'fetch/redirect') state.set(data.call, data.to)
    if (type === 'step/start') state.clear()
  },
}

/** The call that began the fetch, and the number of redirects since. */
function originOf(call: ToolCall, hops = 0): { first: ToolCall; hops: number } {
  return call.parent?.tool === call.tool ? originOf(call.parent, hops + 1) : { first: call, hops }
}

export async function fetchPage(ctx: Context<'tools'>, maxBytes: number, call: ToolCall): Promise<ToolOutput> {
  const { id, signal } = call
  const { session } = call.agent
  const url = parse(String(call.args.url))
  if (url instanceof DshError) throw url
  const known = session.project(redirects).get(id)
  if (known) return follow(ctx, call, known)

  const reply = await get(ctx.kernel, url, { accept: ACCEPT, maxBytes, signal, named: await isNamed(call) })
  if (reply.location === undefined) return present(ctx, call, url, reply)
  const to = parse(URL.parse(reply.location, url.href)?.href ?? '')
  if (to instanceof DshError)
    throw new DshError('bad-url', `${url.host} redirects, and was not followed. ${to.message}`)
  if (originOf(call).hops === MAX_REDIRECTS) {
    throw new DshError('redirect-loop', `Gave up after ${MAX_REDIRECTS} redirects.`)
  }
  return follow(ctx, call, session.append(ctx, 'fetch/redirect', { version: 1, call: id, to: to.href }).data.to)
}

async function follow(ctx: Context<'tools'>, call: ToolCall, url: string): Promise<ToolOutput> {
  const result = await ctx.tools.runNested(call, { id: `${call.id}.1`, name: call.tool.name, args: { url } })
  call.signal.throwIfAborted()
  const { first, hops } = originOf(call)
  // A program gets the page alone, so that it can parse it.
  if (hops || (first.parent && !result.isError)) return result
  const last = typeof result.meta?.url === 'string' ? result.meta.url : url
  return { ...result, content: [{ type: 'text', text: `Redirected to ${escapeTags(last)}\n` }, ...result.content] }
}

async function pdfText({ kernel }: Context, { signal }: ToolCall, body: Buffer): Promise<string> {
  const { pdfPages } = await import('../../workspace/documents/pdf.ts')
  const place = { install: kernel.dirs.install, signal }
  const { text, last, total } = await pdfPages(place, 'That', body, { bytes: PDF_TEXT_BYTES })
  return last < total
    ? `${text}\n\n[These are ${last} of its ${total} pages. For the rest, download it and read it]`
    : text
}

async function present(ctx: Context, call: ToolCall, url: URL, reply: Reply): Promise<ToolOutput> {
  const { status } = reply
  const meta = { url: url.href, status }
  const read = async (): Promise<string> => {
    if (reply.body.toString('latin1', 0, 5) === '%PDF-') return pdfText(ctx, call, reply.body)
    const { text, html } = decode(reply)
    return html ? toMarkdown(ctx.kernel.dirs.install, text, url, call.signal) : text
  }
  if (status >= 300) {
    const said = (await read().catch(() => '')).slice(0, ERROR_PAGE_CHARACTERS).trim()
    return {
      content: `HTTP ${status} from ${url.host}${said && `\n${framed(said)}`}`,
      isError: true,
      code: 'http',
      meta,
    }
  }
  const text = await read()
  return { content: originOf(call).first.parent ? escapeTags(text) : framed(text), meta }
}
