// A stored value's file. It is replaced whole under a lock, so reading needs none.
import { mkdirSync, readFileSync, rmSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { DshError, type Kernel } from 'dsh'
import { locksIn } from '../../core/session/lock.ts'
import { errnoOf, replaceFile, sha256 } from '../../lib/files.ts'
import { fieldsOf, isObject, parseJson } from '../../lib/json.ts'
import { projectOf } from '../memory/project.ts'
import type { StorageOptions, StoredValue } from './contract.ts'

const FORMAT = 1
const MAX_BYTES = 2 ** 20

/** Refuses what would read back as something else, such as a Map, a Date or NaN. */
function onlyJson(this: Record<string, unknown>, key: string): unknown {
  const value = this[key]
  const isInstance = isObject(value) && Object.getPrototypeOf(Object.getPrototypeOf(value) ?? Object.prototype)
  if (value instanceof Promise) value.catch(() => {})
  if (isInstance) throw new Error(`"${key}" is a ${value.constructor.name}`)
  if (typeof value === 'function' || (typeof value === 'number' && !Number.isFinite(value)))
    throw new Error(`"${key}" is ${typeof value === 'number' ? value : 'a function'}`)
  return value
}

export class StoredFile<T> implements StoredValue<T> {
  private readonly root: string
  private readonly project: string | undefined
  /** From `root`. */
  private readonly name: string
  private readonly path: string
  private readonly locks

  constructor(
    { cwd, dirs }: Kernel,
    private readonly options: StorageOptions<T> & { version: number },
  ) {
    this.root = join(dirs.data, 'storage')
    this.project = options.scope === 'project' ? projectOf(cwd, dirs.home) : undefined
    const folder = this.project ? join('projects', sha256(this.project).slice(0, 24)) : 'user'
    this.name = join(folder, `${options.name}.json`)
    this.path = join(this.root, this.name)
    this.locks = locksIn(join(this.root, 'locks'))
  }

  get = (): T => {
    const { initial, version: wanted, migrate } = this.options
    const text = this.read()
    if (text === undefined) return structuredClone(initial)
    const { format, version, value } = fieldsOf(parseJson(text))
    if (typeof format === 'number' && format > FORMAT) throw this.refusal('a newer dsh wrote it; upgrade dsh')
    if (format !== FORMAT || typeof version !== 'number' || value === undefined)
      throw this.refusal('it is damaged; fix it, or delete it to start again')
    if (version === wanted) return value as T
    const found = `it has version ${version}, and the plugin has version ${wanted}`
    if (version > wanted) throw this.refusal(`${found}; upgrade the plugin`)
    const migrated = migrate?.(value, version)
    if (migrated === undefined) throw this.refusal(`${found} and no "migrate" that returns a value`)
    return migrated
  }

  update = (change: (value: T) => T | void): Promise<T> =>
    this.locked(() => {
      const before = this.get()
      const returned = change(before)
      const value = returned === undefined ? before : returned
      // An arrow function such as `(list) => list.push(item)` returns something by accident.
      if (typeof before === 'object' && before && typeof value !== 'object')
        throw this.refusal(`the update returned a ${typeof value} in place of an object; put braces round its body`)
      const text = this.encode(value)
      mkdirSync(dirname(this.path), { recursive: true, mode: 0o700 })
      replaceFile(this.path, text, 0o600)
      return value
    })

  clear = (): Promise<void> => this.locked(() => rmSync(this.path, { force: true }))

  private locked<R>(work: () => R): Promise<R> {
    return this.locks.hold(sha256(this.name).slice(0, 16), async () => work())
  }

  private read(): string | undefined {
    try {
      return readFileSync(this.path, 'utf8')
    } catch (error) {
      if (errnoOf(error) !== 'ENOENT') throw this.refusal(DshError.describe(error))
    }
  }

  private encode(value: T): string {
    const { project, options } = this
    let text: string
    try {
      text = `${JSON.stringify({ format: FORMAT, version: options.version, project, value }, onlyJson)}\n`
    } catch (error) {
      throw this.refusal(`the new value is not plain JSON (${DshError.describe(error)})`)
    }
    const bytes = Buffer.byteLength(text)
    if (bytes > MAX_BYTES) throw this.refusal(`it would have ${bytes} bytes, and the limit is ${MAX_BYTES}`)
    return text
  }

  private refusal(why: string): DshError {
    return new DshError('storage', `${this.path} is left as it is: ${why}`)
  }
}
