// macOS: each command starts under a Seatbelt profile. Its rules are by path, so they hold for paths yet to be made.
import { DshError, type Context } from 'dsh'
import { entryAt } from '../../lib/files.ts'
import { foldersUp } from '../../lib/paths.ts'
import type { Boundary } from '../permission/contract.ts'
import type { Environment } from '../../workspace/shell/contract.ts'
import type { Zones } from '../permission/zones.ts'
import type { Sandbox, SandboxRequest } from './contract.ts'
import { movableParents, zoneAt, zonesOf } from './layout.ts'
import { cachedStatus } from './long-lived.ts'
import { attempt } from './programs.ts'

const name = 'Seatbelt'
const SANDBOX_EXEC = '/usr/bin/sandbox-exec'

const services = (...names: string[]): string =>
  `(allow mach-lookup ${names.map((service) => `(global-name "com.apple.${service}")`).join(' ')})`

const TERMINALS = '(regex #"^/dev/ttys[0-9]+$")'

const BASE = [
  '(version 1)',
  '(deny default)',
  '(allow process-exec process-fork sysctl-read ipc-posix-sem ipc-posix-shm pseudo-tty user-preference-read)',
  '(allow signal process-info* (target same-sandbox))',
  '(allow file-read*)',
  '(allow file-write-data file-ioctl (literal "/dev/null") (literal "/dev/zero") (literal "/dev/ptmx") (subpath "/dev/fd"))',
  // Only the terminals that a command opened itself carry this extension. The others are the user's.
  `(deny file-read-data ${TERMINALS})`,
  `(allow file-read-data file-write* (require-all ${TERMINALS} (extension "com.apple.sandbox.pty")))`,
  `(allow file-ioctl ${TERMINALS})`,
  // A command starts with no controlling terminal, so this can only be one of those.
  '(allow file-write-data file-ioctl (literal "/dev/tty"))',
  services('system.opendirectoryd.libinfo', 'system.opendirectoryd.membership', 'bsd.dirhelper'),
  services('system.logger', 'logd', 'system.notification_center'),
  // Go and others have the system check certificates, and some programs stop if they cannot read its proxy settings.
  services('trustd', 'trustd.agent', 'SecurityServer', 'ocspd', 'SystemConfiguration.configd'),
]
/** Programs write to /tmp whatever TMPDIR says, and mktemp to the user's own temporary folder. */
const TMP = '/private/tmp'
const MKTEMP = '(allow file-write* (regex #"^/private/var/folders/[^/]+/[^/]+/T/tmp\\."))'
const LOOPBACK = [
  '(allow network-bind network-inbound (local ip "localhost:*"))',
  '(allow network-outbound (remote ip "localhost:*"))',
]
const NETWORK = [
  '(allow network-bind network-inbound (local ip "*:*"))',
  '(allow network-outbound (remote ip "*:*") (literal "/private/var/run/mDNSResponder"))',
  '(allow system-socket)',
  services('SystemConfiguration.DNSConfiguration', 'networkd'),
]

/**
 * The arguments for sandbox-exec. The last rule that matches decides. Paths are parameters, and so stay text.
 * `closed` are the loopback ports that commands may not connect to.
 */
export function seatbeltArguments(
  boundary: Zones & Pick<Boundary, 'mode' | 'network'>,
  closed: readonly number[] = [],
): string[] {
  const paths: string[] = []
  const param = (path: string): string => `(param "P${paths.push(path) - 1}")`
  const writes = boundary.mode !== 'read-only'
  const zones = zonesOf(writes ? { ...boundary, writable: [TMP, ...boundary.writable] } : boundary)
  const rules = zones.flatMap(([path, access]) => {
    const below = `(subpath ${param(path)})`
    if (access === 'hide') return `(deny file-read* file-write* ${below})`
    if (access === 'read') return [`(allow file-read* ${below})`, `(deny file-write* ${below})`]
    return `(allow file-read* file-write* ${below})`
  })
  // Renaming a folder would carry what is protected out from under its rule, or something else in under it.
  const byPath = new Map(zones)
  const parents = new Set(zones.flatMap(([path, access]) => (access !== 'write' && movableParents(byPath, path)) || []))
  const pins = [...parents].map(
    (path) => `(deny file-write-unlink${entryAt(path) ? '' : ' file-write-create'} (literal ${param(path)}))`,
  )
  // Resolving a path looks at each folder on the way to it, which may be a hidden one.
  const ways = new Set(zones.flatMap(([path, access]) => (access === 'hide' ? [] : foldersUp(path).slice(1).reverse())))
  const metadata = [...ways]
    .filter((path) => zoneAt(zones, path)?.[1] === 'hide')
    .map((path) => `(allow file-read-metadata (literal ${param(path)}))`)
  const network = [
    ...(boundary.network ? NETWORK : LOOPBACK),
    ...closed.map((port) => `(deny network-outbound (remote ip "localhost:${port}"))`),
  ]
  const profile = [...BASE, ...(writes ? [MKTEMP] : []), ...network, ...rules, ...metadata, ...pins].join('\n')
  return ['-p', profile, ...paths.flatMap((path, index) => ['-D', `P${index}=${path}`])]
}

const proxyPorts = (env: Environment): number[] =>
  Object.entries(env).flatMap(
    ([key, value]) => (/^(https?|all)_proxy$/i.test(key) && Number(/:(\d+)\/?$/.exec(value ?? '')?.[1])) || [],
  )

/** dsh's own ports, and a proxy of the user's, which would get around the rules. The command's own proxy stays open. */
function closedPorts(ctx: Context, { boundary, env }: SandboxRequest): number[] {
  const ports = [
    ...ctx.waterfall('network/own-ports', () => []),
    ...(boundary.network ? [] : proxyPorts(ctx.kernel.env)),
  ]
  return [...new Set(ports)].filter((port) => !proxyPorts(env).includes(port))
}

export function seatbelt(ctx: Context): Sandbox {
  const { cwd, dirs } = ctx.kernel
  return {
    native: true,
    hostPath: (_agent, path) => path,
    status: cachedStatus(async () => {
      const paths = { writable: [cwd], protected: [`${cwd}/a/b`], hidden: [dirs.data], readable: [] }
      const sample = seatbeltArguments({ mode: 'workspace-write', network: false, ...paths })
      const result = await attempt([SANDBOX_EXEC, ...sample, '/usr/bin/true'], {})
      if ('output' in result) return { works: true, name }
      const reason = `sandbox-exec cannot start a sandbox here (${result.failure}).`
      return { works: false, name, reason, remedy: 'Run dsh outside any other sandbox, or use --runtime docker.' }
    }),
    async spawn(_agent, request, onHost) {
      if (!onHost) throw new DshError('no-sandbox', 'Seatbelt confines only commands that run on this machine.')
      return onHost([SANDBOX_EXEC, ...seatbeltArguments(request.boundary, closedPorts(ctx, request))])
    },
  }
}
