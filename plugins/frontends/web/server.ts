// The HTTP side of `dsh web`: the app's files, plugins' routes, and a WebSocket that carries the protocol. Whoever
// gets past these checks can run commands as the user.
import { readFileSync } from 'node:fs'
import { createServer, STATUS_CODES, type IncomingMessage, type ServerResponse } from 'node:http'
import { join } from 'node:path'
import { DshError } from 'dsh'
import { WebSocketServer, type WebSocket } from 'ws'
import type { Protocol } from '../protocol/contract.ts'
import type { Settings } from '../../core/session/contract.ts'
import { hasForeignOrigin, hasLocalHost, isToken, listenOn } from '../common/loopback.ts'
import { PREFIX, type Answer } from './plugin-requests.ts'

const MAX_CLIENTS = 64
const PING_MS = 30_000
const FILES: Readonly<Record<string, readonly [name: string, type: string]>> = {
  '/': ['index.html', 'text/html'],
  '/app.js': ['app.js', 'text/javascript'],
  '/app.css': ['app.css', 'text/css'],
  '/icon.svg': ['icon.svg', 'image/svg+xml'],
}
const HEADERS = {
  'content-security-policy':
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data: blob:; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
  'x-content-type-options': 'nosniff',
  // The address holds the token.
  'referrer-policy': 'no-referrer',
  'cross-origin-opener-policy': 'same-origin',
  'cross-origin-resource-policy': 'same-origin',
  'cache-control': 'no-store',
}

type Refusal = readonly [status: number, why: string]

const urlOf = (request: IncomingMessage): URL | undefined =>
  URL.canParse(request.url ?? '', 'http://localhost') ? new URL(request.url ?? '', 'http://localhost') : undefined

function refusalOf(request: IncomingMessage, token: string, needsToken: boolean): Refusal | undefined {
  if (!hasLocalHost(request)) return [403, 'dsh web answers only as localhost.']
  if (hasForeignOrigin(request)) return [403, 'dsh web answers only its own pages.']
  const { authorization } = request.headers
  const given = authorization?.replace(/^Bearer /i, '') ?? urlOf(request)?.searchParams.get('token') ?? ''
  if (!needsToken || isToken(given, token)) return
  return [401, 'Open the whole address that dsh web printed; it holds the token.']
}

interface ServeOptions {
  port: number
  token: string
  folder: string
  protocol: Protocol
  defaults: Settings
  askPlugin(request: IncomingMessage, url: URL): Promise<Answer>
}

function respond(request: IncomingMessage, response: ServerResponse, { token, folder, askPlugin }: ServeOptions): void {
  const reply = (status: number, body: string | Buffer, type = 'text/plain'): void =>
    void response.writeHead(status, { ...HEADERS, 'content-type': `${type}; charset=utf-8` }).end(body)
  const path = urlOf(request)?.pathname ?? ''
  const file = Object.hasOwn(FILES, path) ? FILES[path] : undefined
  // The script and the styles are the same for everyone.
  const refusal = refusalOf(request, token, !file || path === '/')
  if (refusal) return reply(...refusal)
  if (path.startsWith(PREFIX)) {
    return void askPlugin(request, urlOf(request)!).then(
      (answer) => reply(...answer),
      (error: unknown) => reply(500, DshError.describe(error)),
    )
  }
  if (!file) return reply(404, 'There is no such page.')
  if (request.method !== 'GET' && request.method !== 'HEAD')
    return reply(405, 'Only GET is served here; the protocol is on the WebSocket /rpc.')
  try {
    reply(200, readFileSync(join(folder, file[0])), file[1])
  } catch (error) {
    reply(500, `The app is not built (${DshError.describe(error)}); run: npm run build`)
  }
}

function attach(socket: WebSocket, protocol: Protocol, defaults: Settings): void {
  const connection = protocol.connect(
    {
      send: (text) => socket.send(text),
      backlog: () => socket.bufferedAmount,
      close: () => socket.terminate(),
    },
    defaults,
  )
  let alive = true
  const pings = setInterval(() => (alive ? ((alive = false), socket.ping()) : socket.terminate()), PING_MS)
  socket.on('pong', () => (alive = true))
  socket.on('message', (data) => void connection.receive(String(data)))
  // The library has closed the socket by then, with the code for the fault.
  socket.on('error', () => {})
  socket.on('close', () => (clearInterval(pings), connection.close()))
}

export async function serve(options: ServeOptions): Promise<{ port: number; close(): Promise<void> }> {
  const { port, token, protocol, defaults } = options
  const sockets = new WebSocketServer({ noServer: true, maxPayload: protocol.maxMessageBytes })
  const server = createServer((request, response) => respond(request, response, options))
  server.on('upgrade', (request, socket, head) => {
    let refusal = refusalOf(request, token, true)
    if (urlOf(request)?.pathname !== '/rpc') refusal ??= [404, 'The WebSocket is at /rpc.']
    if (sockets.clients.size >= MAX_CLIENTS) refusal ??= [503, `${MAX_CLIENTS} clients are connected already.`]
    if (!refusal) return sockets.handleUpgrade(request, socket, head, (client) => attach(client, protocol, defaults))
    const [status, why] = refusal
    socket
      .on('error', () => {})
      .end(
        `HTTP/1.1 ${status} ${STATUS_CODES[status]}\r\nconnection: close\r\ncontent-length: ${why.length}\r\n\r\n${why}`,
        () => socket.destroy(),
      )
  })
  return {
    port: await listenOn(server, port),
    async close() {
      for (const client of sockets.clients) client.terminate()
      server.closeAllConnections()
      await new Promise((closed) => server.close(closed))
    },
  }
}
