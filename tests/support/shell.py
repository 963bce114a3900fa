"""An interactive bash or zsh on a terminal, in which a test presses Tab."""

import os
import pty
import re
import select
import subprocess

from support.program import BUILD

BASH_COMPLETION = "/usr/share/bash-completion/bash_completion"

# Ctrl-A puts all matches on the line, and Ctrl-T prints the line.
SETUP = {
    "bash": f"""
. {BASH_COMPLETION}
. {BUILD}/manual/berth; . {BUILD}/manual/berthd; . {BUILD}/manual/berth-kube
PS1='READY '
bind '"\\C-a": insert-completions'
show() {{ printf '\\n<<%s>>\\n' "$READLINE_LINE"; READLINE_LINE=; }}
bind -x '"\\C-t": show'
""",
    "zsh": f"""
fpath=({BUILD}/manual $fpath)
autoload compinit; compinit -u -D
unsetopt auto_list auto_menu
PS1='READY '
bindkey -e
zle -C all complete-word _generic; bindkey '^a' all
zstyle ':completion:all:*' completer _all_matches _complete
zstyle ':completion:all:*' insert true
show() {{ printf '\\n<<%s>>\\n' $BUFFER; BUFFER=; zle reset-prompt; }}
zle -N show; bindkey '^t' show
""",
}


class Shell:
    def __init__(self, name, berth):
        self.terminal, inner = pty.openpty()
        setup = berth.file(SETUP[name], ".zshrc" if name == "zsh" else ".bashrc")
        self.process = subprocess.Popen(
            ["setsid", "--ctty", *(["zsh", "-d"] if name == "zsh" else ["bash", "--rcfile", setup])],
            stdin=inner,
            stdout=inner,
            stderr=inner,
            cwd=berth.folder,
            env=berth.env | {"PATH": f"{BUILD}:/usr/bin:/bin", "TERM": "vt100", "ZDOTDIR": str(berth.folder)},
        )
        os.close(inner)
        self.read_until(rb"READY")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self.terminal)

    def read_until(self, pattern):
        seen = b""
        while not (found := re.search(pattern, seen)):
            assert select.select([self.terminal], [], [], 60)[0], seen
            seen += os.read(self.terminal, 65536)
        assert not re.search(rb"bash: |_berth\S*:\d|_arguments:", seen), seen
        return found

    def type(self, keys):
        """The line after these keys."""
        os.write(self.terminal, f"{keys}\x14".encode())
        return self.read_until(rb"<<(.*)>>\r?\n[\s\S]*READY")[1].decode()

    def matches(self, line):
        """All that the last word could become."""
        start = line.rindex(" ")
        return {word.rstrip("=") for word in self.type(f"{line}\x01")[start:].split()}
