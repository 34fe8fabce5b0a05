package rls

import (
	"io"
	"net"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Direct returns a listener whose connections read and write without telling the runtime.
// Their sockets never block, and each ordinary system call from an idle process wakes the
// runtime's monitor thread: at 5,000 calls a second that was a third of all CPU. The
// benchmark's floor uses it too.
func Direct(listener net.Listener) net.Listener { return directListener{listener} }

type directListener struct{ net.Listener }

func (l directListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	socket, ok := conn.(syscall.Conn)
	if !ok {
		return conn, err
	}
	raw, err := socket.SyscallConn()
	return directConn{conn, raw}, err
}

type directConn struct {
	net.Conn
	raw syscall.RawConn
}

func (c directConn) Read(b []byte) (int, error) {
	n, err := transfer(c.raw.Read, "read", unix.SYS_READ, b)
	if n == 0 && err == nil && len(b) > 0 {
		err = io.EOF
	}
	return n, err
}

func (c directConn) Write(b []byte) (sent int, err error) {
	for sent < len(b) && err == nil {
		var n int
		n, err = transfer(c.raw.Write, "write", unix.SYS_WRITE, b[sent:])
		sent += n
	}
	return sent, err
}

// transfer makes one system call, as soon as the socket is ready for it.
func transfer(whenReady func(func(fd uintptr) bool) error, name string, trap uintptr, b []byte) (int, error) {
	var result struct {
		n     uintptr
		errno unix.Errno
	}
	err := whenReady(func(fd uintptr) bool {
		for result.errno = unix.EINTR; result.errno == unix.EINTR; {
			result.n, _, result.errno = unix.RawSyscall(trap, fd, uintptr(unsafe.Pointer(unsafe.SliceData(b))), uintptr(len(b)))
		}
		return result.errno != unix.EAGAIN
	})
	switch {
	case err != nil:
		return 0, err
	case result.errno != 0:
		return 0, os.NewSyscallError(name, result.errno)
	}
	return int(result.n), nil
}
