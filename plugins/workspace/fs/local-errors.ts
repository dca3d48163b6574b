import { DshError } from 'dsh'
import { errnoOf } from '../../lib/files.ts'

const NO_PERMISSION = ['permission', 'permission denied'] as const
const KNOWN: Record<string, readonly [code: string, cause: string]> = {
  ENOENT: ['not-found', 'it does not exist'],
  EISDIR: ['not-a-file', 'it is a directory'],
  ENXIO: ['not-a-file', 'it is not a regular file'],
  EACCES: NO_PERMISSION,
  EPERM: NO_PERMISSION,
  EROFS: ['permission', 'the file system is read-only'],
  ENOSPC: ['disk-full', 'the disk is full. Free some space and try again'],
  EDQUOT: ['disk-full', 'the disk quota is used up. Free some space and try again'],
  EFBIG: ['disk-full', 'it would pass the limit on file size'],
  EXDEV: ['io', 'the new path is on another file system. Use mv'],
  ENOTDIR: ['bad-path', 'a part of the path is a file, not a directory'],
  ENAMETOOLONG: ['bad-path', 'the name is too long'],
  ELOOP: ['bad-path', 'its symbolic links form a loop'],
}

/** Turns a system call's failure into one of the errors of the `fs` service. */
export function fsError(error: unknown, verb: string, path: string): DshError {
  if (error instanceof DshError) return error
  const [code, cause] = KNOWN[errnoOf(error)] ?? ['io', DshError.describe(error)]
  return new DshError(code, `Cannot ${verb} ${path.slice(0, 500)}: ${cause}.`, { cause: error })
}
