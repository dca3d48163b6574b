// The plugin's end of the channel. It can wait for an answer in place, so dsh's synchronous methods stay synchronous.
import { readSync, writeSync } from 'node:fs'
import { Socket, type SocketConstructorOpts } from 'node:net'
import { DshError, type Json, type JsonObject } from 'dsh'
import { errnoOf } from '../../../lib/files.ts'
import { Lines, MOST_MESSAGE_BYTES, type Message, type Status } from '../protocol.ts'

const [FROM_DSH, TO_DSH] = [3, 4]
const LONGEST_NAP_MS = 2

type Incoming = Extract<Message, { method: string }>
type Reply = Exclude<Message, Incoming>

const sleeper = new Int32Array(new SharedArrayBuffer(4))

function valueOf(reply: Reply): Json | undefined {
  if ('error' in reply) throw new DshError(reply.error.code, reply.error.message)
  return reply.value
}

export class Link {
  status: Status = { log: 0, busy: false }
  private readonly lines = new Lines()
  private readonly buffer = Buffer.allocUnsafe(256 << 10)
  private readonly waiting = new Map<number, (reply: Reply) => void>()
  private sent = 0

  constructor(private readonly handle: (message: Incoming) => void) {
    // With `onread` the socket holds nothing back, so reading past it keeps the order.
    const onread = { buffer: this.buffer, callback: (size: number) => (this.take(size), true) }
    new Socket({ fd: FROM_DSH, readable: true, writable: false, onread } as SocketConstructorOpts)
      .on('error', () => process.exit())
      .on('end', () => process.exit())
      .resume()
  }

  send(message: Message): void {
    const bytes = Buffer.from(`${JSON.stringify(message)}\n`)
    if (bytes.length > MOST_MESSAGE_BYTES)
      throw new DshError('too-large', `a confined plugin can pass dsh ${MOST_MESSAGE_BYTES >> 20} MB at a time`)
    for (let done = 0; done < bytes.length;) done += this.patiently(() => writeSync(TO_DSH, bytes, done))
  }

  tell(method: string, params: object): void {
    this.send({ method, params: params as JsonObject })
  }

  async ask<T>(method: string, params: object): Promise<T> {
    return valueOf(await new Promise((resolve) => this.request(method, params, resolve))) as T
  }

  /** Nothing else runs meanwhile. */
  askNow<T>(method: string, params: object): T {
    let reply: Reply | undefined
    this.request(method, params, (given) => (reply = given))
    while (!reply) this.take(this.patiently(() => readSync(FROM_DSH, this.buffer)) || process.exit())
    return valueOf(reply) as T
  }

  private request(method: string, params: object, answer: (reply: Reply) => void): void {
    this.send({ id: this.sent + 1, method, params: params as JsonObject })
    this.waiting.set(++this.sent, answer)
  }

  private patiently(attempt: () => number): number {
    for (let nap = 0.02; ; nap = Math.min(nap * 2, LONGEST_NAP_MS)) {
      try {
        return attempt()
      } catch (error) {
        if (!['EAGAIN', 'EINTR'].includes(errnoOf(error))) process.exit()
        Atomics.wait(sleeper, 0, 0, nap)
      }
    }
  }

  private take(size: number): void {
    for (const line of this.lines.add(this.buffer.subarray(0, size))) {
      const message: Message & Status = JSON.parse(line.toString())
      this.status = message
      if ('method' in message) setImmediate(this.handle, message)
      else {
        this.waiting.get(message.re)?.(message)
        this.waiting.delete(message.re)
      }
    }
  }
}
