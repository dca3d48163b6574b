// The tree of host, preset realms and agent scopes.
import type { Row } from '../config/compose.ts'
import type { Change, Dispatcher, Scope, ScopeRow, Services } from './context.ts'
import type { LoadedScope, Loader } from './loader.ts'
import { scopeContext, scopeDispatcher, type Inner } from './root.ts'
import type { Slot } from './slot.ts'
import { treeOf } from '../config/tree.ts'

export class ScopeNode implements LoadedScope {
  readonly ctx: Inner
  readonly slots = new Map<string, Slot>()
  readonly children = new Set<ScopeNode>()
  /** Called when the last child has gone. */
  onEmpty: (() => Promise<void>) | undefined
  retriesOnlyChanges = false
  declare readonly emit: Dispatcher['emit']
  declare readonly parallel: Dispatcher['parallel']
  declare readonly serial: Dispatcher['serial']
  declare readonly waterfall: Dispatcher['waterfall']
  declare readonly listeners: Scope['listeners']
  private queue: Promise<unknown> = Promise.resolve()
  private disposal: Promise<void> | undefined

  constructor(
    readonly name: string,
    readonly parent: ScopeNode | undefined,
    above: Inner,
    private readonly loader: Loader,
  ) {
    this.ctx = scopeContext(above, this)
    Object.assign(this, scopeDispatcher(this.ctx, this))
  }

  get<K extends keyof Services>(name: K): Services[K] | undefined {
    return this.ctx.get(name)
  }

  child(name: string): ScopeNode {
    const child = new ScopeNode(name, this, this.ctx, this.loader)
    this.children.add(child)
    return child
  }

  mount(rows: readonly ScopeRow[]): Promise<readonly Change[]> {
    const { cwd } = this.ctx.kernel
    const full = rows.map(({ id, use, config, sandbox }): Row => {
      const defaults = { host: false, required: false, isolate: {}, intercept: {} }
      return { id, use, sandbox, at: id, dir: cwd, config: config && treeOf(config, id), ...defaults }
    })
    const done = this.queue.then(() => this.loader.transact(new Map([[this, this.disposal ? [] : full]])))
    this.queue = done.catch(() => {})
    return done
  }

  action<T>(run: (signal: AbortSignal) => Promise<T>, signal?: AbortSignal): Promise<T> {
    return this.loader.gate.action(this, run, signal)
  }

  missing(): string[] {
    const ids = this.parent?.missing() ?? []
    for (const [id, slot] of this.slots) if (slot.required && slot.state !== 'active') ids.push(id)
    return ids
  }

  allSlots(): Slot[] {
    const own = [...this.slots.values()].toSorted((a, b) => a.order - b.order)
    return [...own, ...[...this.children].flatMap((child) => child.allSlots())]
  }

  dispose(): Promise<void> {
    return (this.disposal ??= this.unload())
  }

  private async unload(): Promise<void> {
    this.onEmpty = undefined
    await this.queue
    await Promise.all([...this.children].map((child) => child.dispose()))
    const slots = this.allSlots().toReversed()
    for (const { version } of slots) if (version?.supervisor) await version.supervisor.closing()
    this.slots.clear()
    await Promise.all(slots.map((slot) => slot.unmount()))
    for (const slot of slots) await slot.forget()
    this.parent?.children.delete(this)
    if (!this.parent?.children.size) await this.parent?.onEmpty?.()
  }
}
