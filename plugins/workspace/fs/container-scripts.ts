// The file operations as bash, for GNU coreutils. Each takes its arguments as $1, $2 and so on, and fails with the
// system's own message or with the name of an errno.

const VERSION = `stat -L -c '%i:%s:%y:%z'`

/** `realpath -m` ignores a loop of links, which `stat` then meets. */
export const REALPATH = `
case $1 in '~' | '~/'*) set -- "$HOME\${1:1}" ;; esac
IFS= read -r -d '' path < <(realpath -m -z -- "$1") || exit
said=$(stat -L -- "$path" 2>&1) || case $said in *'levels of symbolic'* | *'Not a dir'*) echo "$said"; exit 1 ;; esac
printf %s "$path"`

export const STAT = `stat -L -c '%F|%s|%i:%s:%y:%z' -- "$1"`

export const READ = `
stat -L -- "$1" > /dev/null || exit
[[ -f $1 ]] || { echo ENXIO; exit 1; }
set -o pipefail
dd if="$1" iflag=skip_bytes,count_bytes,nonblock skip="$2" count="$3" bs=64K status=none | base64 -w0`

export const LIST = `
cd -- "$1" && ls > /dev/null || exit
shopt -s dotglob nullglob
for name in *; do
  if [[ -d $name && ! -L $name ]]; then printf 'd%s\\0' "$name"; else printf 'f%s\\0' "$name"; fi
done`

/** Adds $2, in base64, to the staged file $1. */
export const STAGE = `base64 -d <<< "$2" >> "$1" || { rm -f -- "$1"; exit 1; }`

/**
 * Puts the staged file $1 at $3, if that is at the version $4; an empty version means that there is no file. $5 is the
 * name for a draft beside it, and $6 is the workspace, whose hard links to the file become links to the new one.
 */
export const COMMIT = `
${STAGE}
staged=$1 path=$3 copy=\${3%/*}/$5 version=$4
trap 'rm -f -- "$staged" "$copy" 2> /dev/null' EXIT
if [[ -z $version ]]; then
  mkdir -p -- "\${path%/*}/" && (set -C; cat -- "$staged" > "$copy") || exit
  ln -T -- "$copy" "$path" 2> /dev/null && exit
  [[ -e $path || -L $path ]] && { echo EEXIST; exit 1; }
  mv -T -- "$copy" "$path"
  exit
fi
check() { [[ $(${VERSION} -- "$path" 2> /dev/null) == "$version" ]] || { echo EEXIST; exit 1; }; }
check
[[ -f $path ]] || { echo ENXIO; exit 1; }
: >> "$path" || exit
count=$(stat -c %h -- "$path") links=()
if ((count > 1)); then
  shopt -s globstar dotglob nullglob
  for name in "$(realpath -- "$6")"/**; do
    [[ $name -ef $path && $name != "$path" && ! -L $name && -w $name && $name != */.git/* ]] && links+=("$name")
  done
fi
swappable=1
for name in "\${links[@]}"; do [[ -w \${name%/*} ]] || swappable=; done
if [[ $swappable ]] && cp --preserve=mode,ownership,xattr --attributes-only -- "$path" "$copy" 2> /dev/null &&
  [[ $(stat -c %u:%g -- "$copy") == $(stat -c %u:%g -- "$path") ]]; then
  cat -- "$staged" > "$copy" || exit
  check
  if mv -f -- "$copy" "$path" 2> /dev/null; then
    for name in "\${links[@]}"; do ln -fT -- "$path" "$name" || exit; done
    exit
  fi
fi
# In place, for a mount point or a folder that is closed to us. The old content is put back if the new does not fit.
((count > \${#links[@]} + 1)) && { echo EMLINK; exit 1; }
rm -f -- "$copy" 2> /dev/null
copy=$staged.old
cat -- "$path" > "$copy" || exit
cat -- "$staged" > "$path" || { cat -- "$copy" > "$path"; exit 1; }`

/** Renames $1 to $2, or deletes it if $2 is empty, provided that it is at the version $3. */
export const MOVE = `
[[ $(${VERSION} -- "$1" 2> /dev/null) == "$3" && ! -L $1 && ! -e $2 && ! -L $2 ]] || { echo EEXIST; exit 1; }
if [[ $2 ]]; then mkdir -p -- "\${2%/*}/" && mv -T -- "$1" "$2"; else rm -f -- "$1"; fi`

/** Runs ripgrep in the folder $1. Inside a repository, ignore files above its root do not apply. */
export const RIPGREP = `
cd -- "$1" || exit 3
shift
rg=$(type -P rg) || rg=/dev/dsh/rg
[[ -x $rg ]] || { echo 'the image has no ripgrep (rg)'; exit 3; }
dir=$PWD
until [[ -e $dir/.git || -z $dir ]]; do dir=\${dir%/*}; done
[[ -e $dir/.git ]] || set -- --no-require-git "$@"
exec "$rg" --null "$@"`
