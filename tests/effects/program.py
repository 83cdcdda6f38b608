"""Runs the program's commands in a fork, which starts several times as fast as the program."""

import ctypes
import os
import tempfile

import caffe


def run_caffe(line, output=1):
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    status = os.EX_SOFTWARE
    try:
        os.dup2(output, 1)
        status = caffe._caffe.run_command_line(["caffe", *line.split()])
        ctypes.CDLL(None).fflush(None)
    finally:
        os._exit(status)


def output_of(line):
    with tempfile.TemporaryFile("w+") as file:
        assert run_caffe(line, file.fileno()) == 0
        file.seek(0)
        return file.read()
