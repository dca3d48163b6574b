import type { Context, Dispose, Scope } from './context.ts'
import { DshError } from './error.ts'
import { supervisors } from './supervisor.ts'

export interface Registered<T> {
  readonly name: string
  readonly value: T
  /** The id of the row that registered it. */
  readonly by: string
}

interface Entry<T> extends Registered<T> {
  readonly row: Context['row']
}

/** Named things that plugins register. A scope sees its own and its ancestors', and the nearest shadows the rest. */
export class Registry<T> {
  private readonly entries = new WeakMap<Scope, Map<string, Entry<T>>>()

  /** `noun` names an entry in errors. */
  constructor(private readonly noun: string) {}

  /** Registers `value` in the scope of `ctx`, until its plugin unloads. */
  add(ctx: Context, name: string, value: T): Dispose {
    const { scope, row } = ctx
    const own = this.entries.get(scope) ?? new Map<string, Entry<T>>()
    this.entries.set(scope, own)
    const taken = own.get(name)
    if (taken) {
      throw new DshError(
        'duplicate',
        `the ${this.noun} "${name}" is already registered by "${taken.by}"; rename it, or replace or switch off that row`,
      )
    }
    value = supervisors.get(row)?.registered(this.noun, name, value, row) ?? value
    return ctx.effect(() => {
      own.set(name, { name, value, by: row.id, row })
      return () => void own.delete(name)
    })
  }

  get(scope: Scope, name: string): Registered<T> | undefined {
    return this.entries.get(scope)?.get(name) ?? (scope.parent && this.get(scope.parent, name))
  }

  /** Host first, and by row within a scope, so a reload never reorders them. */
  list(scope: Scope): Registered<T>[] {
    const above = scope.parent ? this.list(scope.parent) : []
    const own = this.entries.get(scope)
    if (!own?.size) return above
    return [
      ...above.filter(({ name }) => !own.has(name)),
      ...[...own.values()].toSorted((a, b) => a.row.order - b.row.order),
    ]
  }
}
