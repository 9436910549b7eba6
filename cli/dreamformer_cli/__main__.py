"""Where the command begins."""

import signal

from dreamformer.runtime.garbage import collect_less
from dreamformer.runtime.signals import STOP_SIGNALS


def main() -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)  # they wait until there is a handler
    signal.signal(signal.SIGUSR1, signal.SIG_IGN)  # and this one is no reason to die while exiting
    collect_less()
    from dreamformer_cli import app

    app.main()


if __name__ == "__main__":
    main()
