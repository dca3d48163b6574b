// Runs a parser in a process of its own. A thread would not do: its limits leave out buffers and WebAssembly's memory,
// which is where a decompression bomb goes off.
import { join } from 'node:path'
import { deserialize, serialize } from 'node:v8'
import { DshError } from 'dsh'
import { runProgram } from '../../lib/process.ts'
import { taskQueue, unlessAborted } from '../../lib/waits.ts'
import type { PdfJob, PdfText } from './child/pdf.ts'
import type { Scaled, ScaleJob } from './child/scale.ts'
import type { Answer, Limits } from './child/serve.ts'

interface Parsers {
  pdf: { job: PdfJob; result: PdfText }
  scale: { job: ScaleJob; result: Scaled }
}

/** `install` is dsh's own folder. */
export type Place = { install: string; signal: AbortSignal }

const SECONDS = 30
const MEGABYTES: Record<keyof Parsers, number> = { pdf: 1024, scale: 2048 }

/** So that ten photos read together take the memory of one. A reloaded copy's own queue does no harm. */
const inTurn = taskQueue()

/** A failure's message is its cause, for the caller to put in a sentence. The code is `too-large` or `damaged`. */
export async function parse<Name extends keyof Parsers>(
  { install, signal }: Place,
  name: Name,
  job: Parsers[Name]['job'],
): Promise<Parsers[Name]['result']> {
  const cwd = join(install, 'dist/parsers')
  const limits: Limits = { parent: process.pid, megabytes: MEGABYTES[name] }
  const argv = [process.execPath, '--disallow-code-generation-from-strings', join(cwd, `${name}.cjs`)]
  const input = serialize({ limits, job })
  const run = () => runProgram(argv, { cwd, env: {}, input, signal, timeoutMs: SECONDS * 1000 })
  const { code, stopped, stdout } = await unlessAborted(signal, inTurn(run))
  signal.throwIfAborted()
  if (stopped) throw new DshError('too-large', `it takes over ${SECONDS} seconds to decode`)
  if (code === null) throw new DshError('too-large', `it takes over ${limits.megabytes} MB of memory to decode`)
  const answer: Answer<Parsers[Name]['result']> = code ? { error: 'the decoder crashed' } : deserialize(stdout)
  if ('error' in answer) throw new DshError('damaged', `it is damaged (${answer.error})`)
  return answer.result
}
