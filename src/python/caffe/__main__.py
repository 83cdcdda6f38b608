"""The command line, within this interpreter, so that its nets can have Python layers."""

import os
import signal
import sys

from . import _caffe


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # the program has handlers of its own
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    if "" not in sys.path:
        sys.path.append("")  # for layers that lie in the working folder
    sys.exit(_caffe.run_command_line([os.fsencode(word) for word in sys.argv]))


if __name__ == "__main__":
    sys.argv[0] = "caffe"
    main()
