"""The signals that ask a run to end."""

import signal


def ending_signals() -> list[signal.Signals]:
    """SIGHUP comes when a terminal closes. Under nohup it is ignored, and must stay so."""
    hangup = getattr(signal, "SIGHUP", None)
    is_heard = hangup is not None and signal.getsignal(hangup) != signal.SIG_IGN
    return [signal.SIGTERM, *([hangup] if hangup and is_heard else [])]
