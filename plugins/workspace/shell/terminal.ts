// Gives a command a terminal. It is made where the command runs, so a sandbox or a container needs no device of the
// host's. It is Perl because Node cannot make these calls, and a container's image need have no Node.
import { shellQuoted } from '../../lib/text.ts'
import type { ShellRequest } from './contract.ts'

export const COLUMNS = 120
export const ROWS = 40

/**
 * The relay's own reports stand between two NULs in the output, which otherwise has none. A number says that the
 * program waits for input, after that many bytes of it. `FULL` says that output pauses until the relay gets
 * `CONTINUE`, a byte that UTF-8 never has.
 */
export const REPORT = '\0'
export const FULL = 'full'
export const CONTINUE = Uint8Array.of(0xff)

const RELAY = String.raw`
use POSIX;
my ($command, $mac) = ($ARGV[0], $^O eq 'darwin');
$0 = 'dsh-terminal';
delete $ENV{PERL_BADLANG};
sub fail { print STDERR "No terminal could be made: $!\n"; exit 126 }
sub slurp { open my $file, '<', $_[0] or return ''; local $/; <$file> // '' }

open my $keys, '<&=', 3 or fail;
POSIX::close 4;
sysopen my $master, '/dev/ptmx', O_RDWR | O_NOCTTY or fail;
my $name = "\0" x 128;
if ($mac) {
  # TIOCPTYGRANT, TIOCPTYUNLK and TIOCPTYGNAME.
  ioctl $master, 0x20007454, 0 and ioctl $master, 0x20007452, 0 and ioctl $master, 0x40807453, $name or fail;
  $name = unpack 'Z*', $name;
} else {
  # TIOCSPTLCK and TIOCGPTN.
  ioctl $master, 0x40045431, $name and ioctl $master, 0x80045430, $name or fail;
  $name = '/dev/pts/' . unpack 'I', $name;
}
my ($TIOCSWINSZ, $TIOCSCTTY, $FIONREAD) = $mac ? (0x80087467, 0x20007461, 0x4004667f) : (0x5414, 0x540e, 0x541b);
my $IUTF8 = 0x4000;
sysopen my $slave, $name, O_RDWR | O_NOCTTY | O_NONBLOCK or fail;
binmode $_ for $keys, $master, $slave, STDOUT;
fcntl $master, F_SETFL, O_NONBLOCK;
ioctl $slave, $TIOCSWINSZ, my $size = pack 'S4', ${ROWS}, ${COLUMNS};
my $modes = POSIX::Termios->new;
$modes->getattr(fileno $slave);
$modes->setiflag($modes->getiflag | $IUTF8);
$modes->setattr(fileno $slave, TCSANOW);

my $pid = fork // fail;
if (!$pid) {
  close $keys;
  setsid;
  $SIG{$_} = 'DEFAULT' for qw(INT QUIT HUP TSTP TTIN TTOU);
  sysopen my $own, $name, O_RDWR or fail;
  ioctl $own, $TIOCSCTTY, 0 or fail;
  dup2 fileno $own, $_ for 0 .. 2;
  exec 'bash', '--norc', '-c', $command or fail;
}
my ($input, $output, $typed, $typedAt, $interval) = ('', '', 0, time, 0.01);
my ($ending, $status, $sent, $paused, $told);
$SIG{$_} = sub { $ending = 1 } for qw(TERM HUP INT PIPE);
$SIG{CHLD} = sub {};

# The processes of the terminal's session, each as its id, its state and whether it is in the foreground.
sub members {
  opendir my $all, '/proc' or return;
  map {
    my @stat = split ' ', slurp("/proc/$_/stat") =~ s/.*\) //sr;
    $stat[3] == $pid && $stat[0] ne 'Z' ? [$_, $stat[0], $stat[2] == $stat[5]] : ()
  } grep /^\d/, readdir $all;
}

sub waits {
  ioctl $slave, $FIONREAD, my $unread = pack 'i', 0;
  return 0 if unpack 'i', $unread;
  # On Linux, reading nothing fails while another process is blocked in a read.
  return 1 if !$mac && !defined sysread($slave, my $nothing, 0) && $! == EAGAIN;
  my @front = grep $_->[2], members;
  return 0 if grep $_->[1] =~ /[RD]/, @front;
  $modes->getattr(fileno $slave);
  return 1 unless $modes->getlflag & ICANON;
  # An event loop has the terminal in its epoll set.
  my $watched = sprintf 'ino:%x sdev:%x\b', (stat $slave)[1, 0];
  for my $folder (map "/proc/$_->[0]/fdinfo", @front) {
    opendir my $files, $folder or next;
    return 1 if grep slurp("$folder/$_") =~ /^tfd:.* $watched/m, readdir $files;
  }
  0;
}

sub put {
  my $text = shift;
  substr $text, 0, syswrite(STDOUT, $text) // ($! == EINTR ? 0 : return), '' while length $text;
}

# Whole characters only, so that a report cuts none in two.
sub pass {
  my $count = sysread $master, $output, 65536, length $output or return 0;
  my $rest = substr($output, -3) =~ /([\xc2-\xf4]|[\xe0-\xf4][\x80-\xbf]|[\xf0-\xf4][\x80-\xbf]{2})\z/ ? $1 : '';
  my $text = substr($output, 0, length($output) - length $rest) =~ tr/\0//dr;
  if (($sent += $count) > 131072) {
    # After a line, where it parts no secret.
    substr $text, rindex($text, "\n") + 1 || length $text, 0, "\0${FULL}\0";
    ($sent, $paused) = (0, 1);
  }
  put $text;
  $output = $rest;
  $count;
}

until ($ending) {
  $status = $?, last if waitpid($pid, WNOHANG) > 0;
  my ($readable, $writable) = ('', '');
  vec($readable, 3, 1) = 1;
  vec($readable, fileno $master, 1) = $paused ? 0 : 1;
  vec($writable, fileno $master, 1) = length $input > 0;
  my $ready = select $readable, $writable, undef, $interval;
  next if $ready < 0;
  if (!$ready) {
    # Redaction may hold a report back until more output comes, so no pause lasts.
    if ($interval < 1) { $interval *= 1.5 } else { $paused = 0 }
    next if $told || $paused || length $input || !waits;
    put "\0$typed\0";
    $told = 1;
    next;
  }
  if (vec $readable, 3, 1) {
    sysread $keys, my $more, 65536 or last;
    $paused = 0 if $more =~ tr/\xff//d;
    $input .= $more;
    $typed += length $more;
    $typedAt = time;
  }
  substr $input, 0, syswrite($master, $input) // 0, '' if vec $writable, fileno $master, 1;
  pass if vec $readable, fileno $master, 1;
  # Looking costs a walk through /proc, so it is done often only while an answer is likely to be awaited.
  ($told, $interval) = (0, time - $typedAt < 15 ? 0.01 : 0.25);
}

# Whatever runs in the terminal ends with it.
sub left {
  $status = $? if waitpid($pid, WNOHANG) > 0;
  $mac ? grep kill(0, $_), -$pid : map $_->[0], members;
}
kill $_, left for qw(HUP TERM CONT);
for (1 .. 40) { last unless left; pass; select undef, undef, undef, 0.02 }
kill 'KILL', left;
for (1 .. 64) { pass or last }
exit(!defined $status ? 137 : $status & 127 ? 128 + ($status & 127) : $status >> 8);
`

const NO_PERL = 'A terminal needs perl, which is not installed here. Run the command without tty.'

/** The same request, for a provider that knows only channels. */
export function inTerminal<R extends Pick<ShellRequest, 'command' | 'onTerminal' | 'onChannel'>>(request: R): R {
  const { command, onTerminal } = request
  const check = `hash perl 2> /dev/null || { echo ${shellQuoted(NO_PERL)}; exit 127; }`
  return {
    ...request,
    command: `${check}; PERL_BADLANG=0 exec perl -e ${shellQuoted(RELAY)} -- ${shellQuoted(command)}`,
    onTerminal: undefined,
    onChannel: ({ input, output }) => (output.resume(), onTerminal?.(input)),
  }
}
