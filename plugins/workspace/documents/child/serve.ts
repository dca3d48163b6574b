// The parser's side of its process: one job comes on stdin, and its answer goes to stdout.
import { buffer } from 'node:stream/consumers'
import { deserialize, serialize } from 'node:v8'
import { Worker } from 'node:worker_threads'

export type Limits = { parent: number; megabytes: number }
export type Answer<Result> = { result: Result } | { error: string }

/** In a thread, since a parser may never yield. It also ends the process once dsh is gone. */
const WATCHDOG = `const { parent, megabytes } = require('node:worker_threads').workerData
setInterval(() => {
  if (process.ppid !== parent || process.memoryUsage.rss() > megabytes * 2 ** 20) process.kill(process.pid, 'SIGKILL')
}, 20)`

export async function serve<Job, Result>(work: (job: Job) => Result | Promise<Result>): Promise<void> {
  const { limits, job }: { limits: Limits; job: Job } = deserialize(await buffer(process.stdin))
  new Worker(WATCHDOG, { eval: true, workerData: limits, execArgv: [] }).unref()
  // pdf.js leaves some of a damaged file's failures unhandled, and reports them in its result too.
  process.on('unhandledRejection', () => {})
  let answer: Answer<Result>
  try {
    answer = { result: await work(job) }
  } catch (error) {
    answer = { error: (error instanceof Error ? error.message : String(error)).replace(/\.$/, '').slice(0, 200) }
  }
  process.stdout.write(serialize(answer), () => process.exit())
}
