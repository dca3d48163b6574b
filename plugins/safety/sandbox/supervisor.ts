// The two shell programs around a sandbox: the monitor outside it, and the supervisor inside.
import type { Environment } from '../../workspace/shell/contract.ts'
import { SUFFIX } from './unmounted.ts'

/** Inside the sandbox: the host's FIFOs and programs, read-only; a small tmpfs; and a folder shared with dsh. */
export const PIPES = '/dev/dsh/pipes'
export const BIN = '/dev/dsh/bin'
export const RUN = '/dev/dsh/run'
export const SHARED = '/dev/dsh/shared'
export const FIRST_PIPES = 3

/**
 * For `sh -c`, with the sandbox's folder on the host and then its command line. It outlives dsh by a moment, however
 * dsh dies: the supervisor then reads the end of its input, and takes everything in the sandbox with it.
 */
export const MONITOR = `
folder=$1; shift
(cd "$folder/pipes" && mkfifo next calls ${Array.from({ length: FIRST_PIPES }, (_, n) => n).join(' ')}) || exit
"$@" 4> "$folder/info"
status=$?
while IFS= read -r path && [ "$path" != end ]; do
  if [ -L "$path" ] || [ -e "$path" ]; then mv -- "$path" "$path${SUFFIX}-$$"; fi
done < "$folder/missing-pointers"
rm -rf -- "$folder"
exit $status`

/**
 * For `bash -c`, as process 1, which no command can signal. A process started from a file that it may not read cannot
 * be traced, and its descriptors are closed to others in /proc: that keeps commands off the control channel.
 */
export const BOOTSTRAP = `
# A descriptor that dsh inherited could lead anywhere.
for fd in /proc/self/fd/*; do fd=\${fd##*/}; ((fd > 2)) && exec {fd}>&-; done
type setsid sleep install > /dev/null && install -m 111 "$BASH" ${RUN}/supervisor || exit
exec ${RUN}/supervisor --norc -c 'while read -r _n && read -r -N "$_n" _line; do eval "$_line"; done'`

/**
 * The first thing that the supervisor evaluates. It answers in lines: `ready`, `pid ID PID`, `exit ID STATUS SIGNALLED
 * OTHERS`, `ended ID` and `others ID OTHERS`. Whatever may wait is in children, so that nothing keeps it from its
 * input.
 */
export const SUPERVISOR = `
exec 3>&1 > /dev/null 2>&1
_setsid=$(type -P setsid) _sleep=$(type -P sleep) _env=$(type -P env)
# Without job control, children would inherit an ignored SIGINT.
set -m

_run() {
  local _id=$1 _pipe=$2 _notice=${RUN}/notice-\${2##*/} _status _signalled=0 _others=0
  exec 4> "$_pipe"
  : >| "$_notice" || _notice=/dev/null
  {
    (
      cd -- "$3" || { echo "pid $_id no-workspace" >&3; exit; }
      unset OLDPWD
      eval "$4"
      PATH=${BIN}:$PATH
      hash bash || { echo "pid $_id no-shell" >&3; exit; }
      echo "pid $_id $BASHPID" >&3
      exec "$_setsid" "\${@:5}" >&4 2>&4 3>&- 4>&-
    )
  } 2>| "$_notice"
  _status=$?
  # Bash tells a death by signal from an exit code above 128 only by printing a notice.
  [[ -s $_notice ]] && _signalled=1
  kill -0 -1 && _others=1
  exec 4>&-
  echo "exit $_id $_status $_signalled $_others" >&3
}

# Lists the processes in _sessions, and adds the sessions that their children have started.
_members() {
  local file stat pid grown=1
  while ((grown)); do
    grown=0 _pids=' '
    for file in /proc/[0-9]*/stat; do
      read -r stat < "$file" || continue
      pid=\${stat%% *}
      set -- \${stat##*) }
      if [[ $1 == Z ]]; then continue
      elif [[ $_sessions == *" $4 "* || $_sessions == *" $pid "* ]]; then _pids+="$pid "
      elif [[ $_pids == *" $2 "* ]]; then _sessions+="$4 " grown=1
      fi
    done
  done
  [[ $_pids != ' ' ]]
}

_end() {
  local _sessions=" \${*:2} " _pids signal pause
  for signal in TERM KILL; do
    _members || break
    kill -s $signal $_pids
    for pause in .002 .01 .02 .05 .1 .2 .3 .3; do
      "$_sleep" $pause
      _members || break 2
      [[ $signal == TERM ]] || kill -s KILL $_pids
    done
  done
  echo "ended $1" >&3
}

_poll() {
  if kill -0 -1; then echo "others $1 1"; else echo "others $1 0"; fi >&3
}

echo ready >&3`

/** A bash word for any text, in printable ASCII, so that no locale changes its length or meaning. */
function quote(text: string): string {
  const escape = (run: string): string => Buffer.from(run).toString('hex').replace(/../g, '\\x$&')
  return `$'${text.replace(/[^ -&(-[\]-~]+/g, escape)}'`
}

export const frame = (line: string): string => `${line.length}\n${line}`

/** Bash cannot export these itself: they are no identifiers, are read-only, or might be the supervisor's own. */
const AWKWARD = /\W|^(\d|_|BASH|(E?UID|PPID|SHELLOPTS|POSIXLY_CORRECT)$)/

/** Both ways of starting a command evaluate it, so that it behaves the same in each. */
const EVALUATE = 'SECONDS=0; eval -- "$BASH_EXECUTION_STRING"'
/** Loading a locale is slow, so the programs on the way to the shell have none, and the shell takes up the user's. */
const LOCALE = '{ eval "$DSH_LOCALE"; unset DSH_LOCALE; } 2> /dev/null'
const GIVEN = quote(`${LOCALE}; BASH_EXECUTION_STRING=$1; shift; ${EVALUATE}`)
const AWAITED = quote(`${LOCALE}; IFS= read -r -d '' BASH_EXECUTION_STRING || exit; exec < /dev/null; ${EVALUATE}`)

/** Starts a shell. With no command, it waits for one on the FIFO `next`, ended by a NUL. */
export function runLine(id: number, pipe: string, setting: string, command?: string): string {
  const rest = command === undefined ? `${AWAITED} <> ${PIPES}/next` : `${GIVEN} bash ${quote(command)} < /dev/null`
  return `_run ${id} ${pipe} ${setting} bash --norc -c ${rest} & disown`
}

/** The part of a `runLine` that gives the folder and the environment. */
export function settingOf(cwd: string, env: Environment): string {
  const [exported, removed, awkward]: [string[], string[], string[]] = [[], [], []]
  const DSH_LOCALE = env.LC_ALL === undefined ? 'unset LC_ALL' : `LC_ALL=${quote(env.LC_ALL)}`
  // The script in BASH_ENV runs before the shell could take up the locale.
  const quick = !env.BASH_ENV && { LC_ALL: 'C', DSH_LOCALE }
  for (const [name, value] of Object.entries({ ...quick, ...env, ...quick })) {
    if (value === undefined) removed.push(...(AWKWARD.test(name) ? [] : [name]))
    else if (AWKWARD.test(name)) awkward.push(...(name === '_' ? [] : [quote(`${name}=${value}`)]))
    else exported.push(`${name}=${quote(value)}`)
  }
  const setup = `unset -v ${removed.join(' ')}; export ${exported.join(' ')}`
  const rest = awkward.length ? `"$_env" -- ${awkward.join(' ')}` : ''
  return `${quote(cwd)} ${quote(setup)} ${rest}`
}
