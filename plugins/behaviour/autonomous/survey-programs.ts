// Which programs a command would find, and their versions. The shell is asked, so a sandbox or a container counts.
import type { Context } from 'dsh'
import type { Agent } from '../../core/agent/contract.ts'
import { shellQuoted } from '../../lib/text.ts'
import { atMost } from '../../lib/waits.ts'

const MOST_OUTPUT = 100_000
const LISTED = 'listed'

/**
 * Nobody has approved this command, so it must run nothing of the project's and lead to no question. It therefore runs
 * no program that lies in the workspace, leaves the folder whose settings could choose one, and has no proxy for a
 * version manager to download through.
 */
const script = (programs: readonly string[]): string => `
unset HTTP_PROXY HTTPS_PROXY ALL_PROXY http_proxy https_proxy all_proxy
export COREPACK_ENABLE_NETWORK=0 GOTOOLCHAIN=local DOTNET_CLI_TELEMETRY_OPTOUT=1
here=$(pwd -P) outside=()
for name in ${programs.map(shellQuoted).join(' ')}; do
  path=$(type -P "$name") || continue
  echo "found $name"
  case $path in "$here"/* | "$PWD"/*) ;; /*) outside+=("$name") ;; esac
done
echo ${LISTED}
cd /
for name in "\${outside[@]}"; do
  case $name in go) flag=version ;; java) flag=-version ;; *) flag=--version ;; esac
  { said=$("$name" $flag 2>&1) && [[ $said =~ [0-9]+(\\.[0-9]+)+ ]] && echo "found $name $BASH_REMATCH"; } &
done
wait`

export async function describePrograms(
  { shell, policy }: Context<'shell' | 'policy'>,
  agent: Agent,
  { programs, seconds, signal }: { programs: readonly string[]; seconds: number; signal: AbortSignal },
): Promise<string[]> {
  const forbidden = policy.rules.some(({ effect, rule }) => effect !== 'allow' && /^bash(\(\*\))?$/i.test(rule))
  // With no sandbox that works, the user would be asked whether to do without.
  const mustAsk = policy.mode !== 'danger-full-access' && (await shell.confines?.(agent)) === false
  if (!programs.length || forbidden || mustAsk) return []

  let output = ''
  const onOutput = (text: string): void => void (output = (output + text).slice(0, MOST_OUTPUT))
  const running = await shell.spawn(agent, { command: script(programs), onOutput, signal })
  if (!(await atMost(seconds * 1000, running.exited))) await running.kill()
  if (!output.includes(`${LISTED}\n`)) return []

  const versions = new Map(
    [...output.matchAll(/^found (\S+)( [\d.]{1,20})?$/gm)].map(([, name, version]) => [name, version ?? '']),
  )
  const found = programs.flatMap((name) => (versions.has(name) ? name + versions.get(name) : []))
  const missing = programs.filter((name) => !versions.has(name))
  return [
    `Programs: ${found.join(', ') || 'none of the usual'}`,
    ...(missing.length ? [`Not on the PATH: ${missing.join(', ')}`] : []),
  ]
}
