"""The child process in which CUDA kernels compile. It needs NVRTC, and no GPU."""

import socket
import struct
import subprocess

from running import BUILD, ProgramTest


def ask(parent: socket.socket, source: str) -> bytes:
    for message in (b"sm_80", source.encode()):
        parent.sendall(struct.pack("Q", len(message)) + message)
    size = parent.recv(8, socket.MSG_WAITALL)
    return parent.recv(struct.unpack("Q", size)[0], socket.MSG_WAITALL) if size else b""


class CompilerChild(ProgramTest):
    def test_answers_each_request_and_ends_on_a_bad_one(self) -> None:
        if "libnvrtc" in self.call("devices").stdout:
            self.skipTest("needs NVRTC")
        parent, its_end = socket.socketpair()
        with parent, subprocess.Popen([f"{BUILD}/bin/warpglass", "serve-nvrtc"], stdin=its_end.fileno()) as child:
            its_end.close()
            for name in ("first", "second"):
                answer = ask(parent, f'extern "C" __global__ void {name}(float* x) {{ *x = 1; }}')
                ptx, _, cubin = answer.partition(b"\0")
                self.assertIn(f".entry {name}".encode(), ptx)
                self.assertTrue(cubin.startswith(b"\x7fELF"))
            self.assertEqual(ask(parent, "not a kernel"), b"")
            self.assertEqual(child.wait(10), 0)
