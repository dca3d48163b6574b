// All that a confined plugin can ask of dsh. Each request is checked against its schema first.
import { DshError, Schema, type Awaitable, type Json, type JsonObject, type SchemaOf } from 'dsh'
import { fieldsOf, isObject } from '../../lib/json.ts'
import { taskQueue } from '../../lib/waits.ts'
import type { Projection, SessionState } from '../../core/session/contract.ts'
import type { ToolCall } from '../../core/tools/contract.ts'
import { redacted } from '../../core/ui/redacted.ts'
import { checked } from '../../core/ui/shapes.ts'
import { Allowance } from './allowance.ts'
import type { Connection } from './connection.ts'
import { serviceOf, type Confined } from './confined.ts'
import { asSeenBy, isExtensionTool, storedType } from './log.ts'
import { askModel, ModelCall, routeFor } from './model.ts'
import { Entry } from './protocol.ts'
import type { Registrations } from './registrations.ts'
import { noteFrom, saidBy, valid } from './stamp.ts'
import { readStored, StoredChange, StoredName, writeStored } from './storage.ts'

const MOST_EVENT_BYTES = 256 << 10
const MOST_UNREAD_MESSAGES = 20
/** Each of these costs money, so they are counted from the user's last message. */
const [MOST_TURNS, MOST_MODEL_REQUESTS] = [20, 100]
const MOST_NESTING = 8
const LOG_PAGE = 200

const text = (most: number) => Schema.string().max(most).required()
const json = Schema.any<Json>()
/** The id of the open request of dsh's that this one belongs to. */
const of = Schema.natural()

const lastUserMessage: Projection<number> = {
  init: () => 0,
  apply: (last, { seq, type, data }) => (type === 'inbox/add' && data.source === 'user' ? seq : last),
}

/** The model has had its last word, so a steer costs a request that would not have been made. */
const isDone = ({ turn, messages }: SessionState): boolean =>
  !turn ||
  Boolean(turn.end) ||
  !messages.findLast(({ role }) => role === 'assistant')?.content.some(({ type }) => type === 'call')

const depthOf = ({ parent }: ToolCall): number => (parent ? 1 + depthOf(parent) : 0)

type Method = (connection: Connection, params: JsonObject) => Awaitable<unknown>

export class Requests {
  /** The plugin has read the log, and so is told when it grows. */
  followsLog = false
  private readonly methods = new Map<string, Method>()
  private readonly stored = { events: new Allowance(2000, 10), bytes: new Allowance(16 << 20, 16 << 10) }
  private readonly lines = new Allowance(100, 1)
  private readonly reads = new Allowance(1000, 10)
  private readonly nested = new WeakMap<ToolCall['args'], number>()
  private counts = { since: 0, turns: 0, model: 0 }

  constructor(
    private readonly plugin: Confined,
    private readonly registrations: Registrations,
  ) {
    this.addRegistry()
    this.addLog()
    this.addCalls()
    this.addUi()
    this.addModel()
    this.addServices()
  }

  knows(method: string): boolean {
    return this.methods.has(method)
  }

  handle(connection: Connection, method: string, params: JsonObject): Awaitable<unknown> {
    const clean = (value: unknown): unknown => value && redacted(this.plugin.agent, value as Json)
    const result = this.methods.get(method)!(connection, params)
    return result instanceof Promise ? result.then(clean) : clean(result)
  }

  private add<T>(name: string, schema: SchemaOf<T>, run: (params: T, connection: Connection) => unknown): void {
    this.methods.set(name, (connection, params) => run(valid(this.plugin.ctx.kernel, schema, params), connection))
  }

  /** For whatever goes into the log, which is kept for good. */
  private store(connection: Connection, data: unknown): void {
    const bytes = JSON.stringify(data ?? null).length
    if (bytes > MOST_EVENT_BYTES) throw new DshError('too-large', `an event may have ${MOST_EVENT_BYTES >> 10} KB`)
    if (this.stored.events.spend() && this.stored.bytes.spend(bytes)) return
    connection.end('it sent a flood of events for the log')
    throw connection.closed.reason
  }

  private count(what: 'turns' | 'model', most: number, doing: string): void {
    const since = this.plugin.agent.session.project(lastUserMessage)
    if (since !== this.counts.since) this.counts = { since, turns: 0, model: 0 }
    if (++this.counts[what] > most) throw this.plugin.refusal(`${doing} over ${most} times until the user next speaks`)
  }

  private addRegistry(): void {
    const { plugin, registrations } = this
    this.add('register', Entry, (entry) => registrations.add(entry))
    this.add('unregister', Schema.object({ key: text(200) }), ({ key }) => registrations.remove(key))
    this.add('show', Schema.object({ key: text(200), value: json }), ({ key, value }) => registrations.show(key, value))
    const level = Schema.union(['error', 'warn', 'info', 'debug']).required()
    this.add('logger', Schema.object({ level, text: text(8000) }), (line) => {
      plugin.output(`${redacted(plugin.agent, line.text)}\n`)
      if (this.lines.spend()) plugin.ctx.logger[line.level]('%s', line.text)
    })
  }

  private addLog(): void {
    const { plugin, registrations } = this
    const { ctx, agent, name } = plugin
    const remember = (type: string, data: unknown, card: Json | undefined): void =>
      void (card && registrations.cards.set(type + JSON.stringify(data), noteFrom(plugin, card)))
    let furthest = 0

    this.add('log', Schema.object({ from: Schema.natural().required() }), ({ from }, connection) => {
      this.followsLog = true
      // Each new process reads the log from its start, and nothing else has reason to read it again.
      if (from < furthest && !this.reads.spend()) return connection.end('it sent a flood of messages')
      const events = agent.session.events.slice(from, from + LOG_PAGE)
      furthest = Math.max(furthest, from + events.length)
      return events.map((event) => asSeenBy(name, event))
    })
    this.add('append', Schema.object({ type: text(100), data: json, card: json }), (asked, connection) => {
      const type = storedType(plugin, asked.type) as 'turn/start'
      if (!isObject(asked.data))
        throw new DshError('invalid-event', `cannot log ${asked.type}: its data must be an object`)
      this.store(connection, asked)
      remember(type, agent.session.normalize(type, asked.data), asked.card)
      return agent.session.append(ctx, type, asked.data).seq
    })
    this.add('card', Schema.object({ seq: Schema.natural().required(), card: json }), ({ seq, card }) => {
      const event = agent.session.events[seq - 1]
      if (event?.by === name && event.type.startsWith(`${name}:`)) remember(event.type, event.data, card)
    })

    const kind = Schema.union(['followup', 'steer', 'inject']).required()
    this.add(
      'send',
      Schema.object({ kind, text: text(64 << 10), topic: Schema.string().max(200) }),
      (input, connection) => {
        const mark = `plugin:${name}:`
        if (agent.session.state.inbox.filter(({ topic }) => topic?.startsWith(mark)).length >= MOST_UNREAD_MESSAGES)
          throw plugin.refusal(`leave over ${MOST_UNREAD_MESSAGES} messages unread`)
        if (input.kind === 'followup' || (input.kind === 'steer' && isDone(agent.session.state)))
          this.count('turns', MOST_TURNS, 'start or prolong a turn')
        this.store(connection, input)
        const content = [{ type: 'text', text: saidBy(name, input.text) } as const]
        agent[input.kind](ctx, { content, source: 'harness', topic: mark + (input.topic ?? '') })
      },
    )
  }

  private callOf(connection: Connection, id: number | undefined): ToolCall {
    const { call } = connection.lent(id)
    if (!call) throw new DshError('bad-message', 'that needs a call')
    return call
  }

  private addCalls(): void {
    const { plugin } = this
    const { ctx, agent, name: row } = plugin
    this.add('next', Schema.object({ of }), (asked, connection) => {
      const { next } = connection.lent(asked.of)
      if (!next) throw new DshError('bad-message', 'this event has no next()')
      return next()
    })
    this.add('progress', Schema.object({ of, text: text(64 << 10) }), (asked, connection) => {
      const call = this.callOf(connection, asked.of)
      if (this.isOwn(call)) call.progress(redacted(agent, asked.text))
    })
    this.add('tools', Schema.object({}), () =>
      ctx.tools.specs(agent.scope).filter(({ name }) => !isExtensionTool(name)),
    )
    this.add(
      'call',
      Schema.object({ of, name: text(64), args: Schema.dict(json) }),
      ({ of: id, name, args }, connection) => {
        const parent = this.callOf(connection, id)
        const tool = ctx.tools.get(agent.scope, name)
        // Another agent would take the plugin's words for its user's.
        if (isExtensionTool(name) || tool?.direct || tool?.delegates) throw plugin.refusal(`call ${name}`)
        if (depthOf(parent) >= MOST_NESTING) throw plugin.refusal(`nest calls over ${MOST_NESTING} deep`)
        const title = `${row} called ${ctx.tools.describe(agent.scope, name, args)}`
        this.store(connection, title)
        ctx.ui.note(agent, { title })
        const count = (this.nested.get(parent.args) ?? 0) + 1
        this.nested.set(parent.args, count)
        const call = { id: `${parent.id}.${this.isOwn(parent) ? '' : `${row}.`}${count}`, name, args }
        return ctx.tools.runNested(parent, call)
      },
    )
  }

  private isOwn({ tool }: ToolCall): boolean {
    return this.registrations.entries('tool').some(({ name }) => name === tool.name)
  }

  private addUi(): void {
    const { plugin } = this
    const { ctx, agent, name } = plugin
    this.add('note', Schema.object({ card: json }), ({ card = null }, connection) => {
      this.store(connection, card)
      ctx.ui.note(agent, noteFrom(plugin, card))
    })
    this.add('notify', Schema.object({ notice: json }), ({ notice }) => {
      const line = checked(ctx.kernel, 'line', notice)
      if (this.lines.spend()) ctx.ui.notify(agent, { ...line, text: `${name}: ${line.text.slice(0, 2000)}` })
    })
    const Question = Schema.object({
      of,
      text: text(8000),
      key: Schema.string().max(8000),
      confirm: Schema.boolean(),
      choices: Schema.array(text(500)).max(100),
      form: json,
    })
    const inTurn = taskQueue()
    this.add('ask', Question, ({ of: id, key, form, ...question }, connection) => {
      this.store(connection, [question, form])
      const stamp = `The plugin "${name}" asks. Your answer goes to it, and approves nothing.`
      const asked = {
        ...question,
        key: `${name}:${key ?? question.text}`,
        text: `${stamp}\n\n${question.text}`,
        ...(form && { form: formFrom(form) }),
      }
      if (id === undefined) return inTurn(() => (connection.closed.aborted ? undefined : ctx.ui.ask(agent, asked)))
      return ctx.ui.ask(this.callOf(connection, id), asked)
    })
  }

  private addServices(): void {
    const { plugin } = this
    this.add('stored', StoredName, (asked) => readStored(plugin, asked))
    this.add('store', StoredChange, (asked) => writeStored(plugin, asked))
    this.add('commands', Schema.object({ line: text(1 << 20), cwd: text(4096) }), ({ line, cwd }) =>
      serviceOf(plugin, 'policy').commandsIn(line, cwd),
    )
  }

  private addModel(): void {
    const { plugin } = this
    this.add('route', Schema.object({ model: Schema.string().max(200) }), async ({ model }) => ({
      ...(await routeFor(plugin, model)),
      dialect: {},
    }))
    // One at a time, so that each is checked against what the last one spent.
    const inTurn = taskQueue()
    this.add('model', ModelCall, (asked, { closed }) => {
      this.count('model', MOST_MODEL_REQUESTS, 'ask the model')
      return inTurn(() => askModel(plugin, asked, closed))
    })
  }
}

/** Only the keywords that a form needs. A pattern could take any time to match. */
function formFrom(form: Json): JsonObject {
  const { properties, required } = fieldsOf(form)
  const plain = (given: Json | undefined): JsonObject => {
    const { type, title, description, enum: values, minimum, maximum, default: fallback, items } = fieldsOf(given)
    return { type, title, description, enum: values, minimum, maximum, default: fallback, items: items && plain(items) }
  }
  const fields = Object.entries(fieldsOf(properties)).map(([key, field]) => [key, plain(field)])
  return JSON.parse(JSON.stringify({ type: 'object', properties: Object.fromEntries(fields), required }))
}
