// Reading a tree that untrusted commands can change: nothing here follows a link or waits on a pipe.
import { constants, existsSync, fstatSync, lstatSync, openSync, readFileSync, readlinkSync, type Stats } from 'node:fs'
import { errnoOf, isSettled, stampOf, withOpen } from '../../lib/files.ts'
import { native } from './names.ts'

/** Linux can say where an open file is, and look a name up in an open folder. */
export const HAS_PROC = process.platform === 'linux' && existsSync('/proc/self/fd')

/** The result, or undefined if the path is missing, forbidden or not the kind of thing expected. */
export function ifThere<T>(work: () => T): T | undefined {
  try {
    return work()
  } catch (error) {
    if (/^E(NOENT|NOTDIR|ISDIR|LOOP|ACCES|PERM|INVAL|NXIO|NAMETOOLONG)$/.test(errnoOf(error))) return
    throw error
  }
}

export const lstat = (path: string): Stats | undefined =>
  ifThere(() => lstatSync(native(path), { throwIfNoEntry: false }))

/** Reads a regular file of at most `limit` bytes. With `exact`, a link anywhere on the way counts as no file. */
export function withRegular<T>(path: string, limit: number, read: (fd: number) => T, exact = false): T | undefined {
  const fd = ifThere(() => openSync(native(path), constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK))
  if (fd === undefined) return
  return withOpen(fd, () => {
    const stats = fstatSync(fd)
    if (!stats.isFile() || stats.size > limit) return
    if (exact && HAS_PROC && readlinkSync(`/proc/self/fd/${fd}`, 'latin1') !== path) return
    return read(fd)
  })
}

export const readRegular = (path: string, limit: number): Buffer | undefined =>
  withRegular(path, limit, (fd) => readFileSync(fd))

/** Small files that each walk needs, read again only when they have changed. */
export class SmallFiles {
  private readonly known = new Map<string, { stamp: string; bytes?: Buffer }>()

  read(path: string): Buffer | undefined {
    const stats = lstat(path)
    if (!stats?.isFile()) return
    const stamp = stampOf(stats)
    const old = this.known.get(path)
    if (old?.stamp === stamp) return old.bytes
    const bytes = readRegular(path, MAX_SMALL)
    this.known.set(path, { stamp: isSettled(stats, Date.now(), TICK_MS) ? stamp : '', bytes })
    return bytes
  }
}

/** Longer than usual, since a change that a snapshot misses cannot be taken back. */
export const TICK_MS = 50
const MAX_SMALL = 1 << 24
const SLICE_MS = 4

/** File calls are synchronous, which is several times faster, so long work must yield to streams and key presses. */
export class TimeSlice {
  private until = performance.now() + SLICE_MS

  constructor(private readonly signal?: Pick<AbortSignal, 'throwIfAborted'>) {}

  get due(): boolean {
    return performance.now() > this.until
  }

  async rest(): Promise<void> {
    await new Promise(setImmediate)
    this.signal?.throwIfAborted()
    this.until = performance.now() + SLICE_MS
  }
}
